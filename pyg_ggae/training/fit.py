"""One training loop, for autoencoders and for bare encoders."""

import copy
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Data, HeteroData
from tqdm.auto import tqdm

from pyg_ggae import _archive, _checks
from pyg_ggae._checkpoint import Checkpoint, checksum, structure
from pyg_ggae._devices import send, with_cpu_as_default
from pyg_ggae._jit import progress_bar, progress_bars
from pyg_ggae.graph.reading.convert import as_data
from pyg_ggae.graph.reading.features import as_features, dense_rows
from pyg_ggae.graph.reading.ids import as_mask
from pyg_ggae.loader.formats import with_edge_index
from pyg_ggae.loss.module import GeometryPreservingLoss
from pyg_ggae.loss.reporting import reported_terms
from pyg_ggae.training.batches import Batches
from pyg_ggae.training.encoding import Inputs, takes_edges
from pyg_ggae.training.history import History, overfitting_checks
from pyg_ggae.typing import BatchLike, GraphLike

_CHECKS, _INTERVAL = 20, (10, 250)  # in a run, and the fewest and most steps between two
_VALIDATION_BATCHES = 4  # at a check, so that checks cost little beside the steps between them
_WARM_UP = 0.3  # of the steps


class Diverged(RuntimeError):
    """The loss is no longer finite."""


@with_cpu_as_default
def fit(
    model: nn.Module,
    data: GraphLike,
    geometry: GeometryPreservingLoss | None = None,
    *,
    steps: int = 2000,
    batch_size: int = 512,
    lr: float = 1e-3,
    reconstruct: Tensor | None = None,
    groups: Tensor | None = None,
    num_neighbors: Sequence[int] | None = None,
    validation: Tensor | None = None,
    patience: int = 3,
    one_cycle: bool = True,
    device: torch.device | str | None = None,
    checkpoint: _archive.PathLike | Checkpoint | None = None,
    progress: bool = True,
) -> History:
    """Trains ``model`` with Adam, leaves it in evaluation mode, and returns each step's loss.

    Batches are uniform draws, except that with one of our estimators they come from a
    ``GeodesicLoader``. They follow ``torch.manual_seed``. Nodes that the loss's ``node_mask``
    holds out are in none, and a GNN gets no edge that the loss holds out.
    Half-precision weights are trained in float32, and rounded at the end.

    Args:
        model: A ``GGAE``, a baseline, or with ``geometry`` a bare encoder. The encoder is called as
            ``encoder(x)``, or as ``encoder(x, edge_index)`` if it is a GNN.
        data: The graph. Its ``x`` may hold images, or be sparse, and is given the encoder's number
            type a batch at a time. Without ``x``, the encoder gets node ids.
        geometry: The loss of a bare encoder.
        steps: The most updates.
        batch_size: About how many nodes a batch holds, hops aside.
        lr: The peak learning rate.
        reconstruct: What an autoencoder is to rebuild, with a row for each node; by default
            ``data.x``. The cosine form does best with ``geometry.geodesics.propagate(data.x)``.
        groups: A label per node, such as ``data.sequence``. Batches then hold whole groups.
        num_neighbors: For a GNN, the hops to sample. By default each step encodes the full graph.
        validation: A mask or the ids of nodes to hold out of the loss. Their loss is checked twenty
            times, or every 250 steps, and the model is left with the weights of the best check.
        patience: Training stops after this many checks at which the training loss has fallen since
            the best check, and the validation loss has not.
        one_cycle: Whether the rate rises to ``lr`` and falls to 0. The paper keeps it constant.
        device: Where the model is moved to; by default it stays.
        checkpoint: A file to keep the progress in. After an interruption, the same call resumes
            from it, and gives the result that it would have given.
        progress: Whether to show a progress bar.
    """
    steps, batch_size = _checks.count("steps", steps), _checks.count("batch_size", batch_size)
    lr, patience = _checks.positive("lr", lr), _checks.count("patience", patience)
    trained = _with_loss(model, geometry)
    if reconstruct is not None and geometry is not None:
        raise TypeError("A bare encoder has no decoder. Pass a GGAE, or leave reconstruct= out.")
    geometry, data = getattr(trained, "geometry", None), as_data(data)
    if isinstance(data, HeteroData):
        raise TypeError("fit takes a graph without types. Use GeodesicLoader in your own loop.")
    table = None if geometry is None else geometry.geodesics
    if table is not None:
        table.check_graph(data, edges=geometry is not None and geometry.check_graph)
    x = torch.arange(data.num_nodes) if data.x is None else as_features(data.x, "data.x")
    edge_index = with_edge_index(data)[0].edge_index if takes_edges(trained.encoder) else None
    if edge_index is not None and table is not None:
        edge_index = table.without_held_out(edge_index)
    inputs = Inputs(trained.encoder, x, edge_index, num_neighbors)
    if reconstruct is not None and len(reconstruct) != inputs.num_nodes:
        raise ValueError(
            f"reconstruct has {len(reconstruct)} rows for {inputs.num_nodes} nodes. Give one each."
        )

    held_out = None if validation is None else as_mask(validation, inputs.num_nodes)
    kept = torch.ones(inputs.num_nodes, dtype=torch.bool) if held_out is None else ~held_out
    if table is not None and table.node_mask is not None:
        kept &= table.node_mask
    if held_out is not None and not (held_out.any() and kept.any()):
        raise ValueError("validation must mark some of the nodes, and leave some to train on.")
    batches = Batches(kept, batch_size, groups, geometry, training=True)

    if not isinstance(checkpoint, Checkpoint):
        checkpoint = Checkpoint(checkpoint)
    if checkpoint.path is not None:
        graph = 0 if table is None else table.fingerprint.lengths
        hops = None if num_neighbors is None else list(num_neighbors)
        plan = [batch_size, lr, one_cycle, patience, checksum(groups), checksum(held_out), hops]
        loss = None if geometry is None else geometry._identity()
        checkpoint.require(steps=steps, model=structure(trained), data=[graph, checksum(x)])
        checkpoint.require(plan=plan, reconstruct=checksum(reconstruct), loss=loss)

    seed = checkpoint.notes.get("seed", int(torch.randint(2**62, ())))
    with _borrowed(trained, device) as terms, own_state(seed, device, progress):
        run = _Run(trained, inputs, reconstruct, terms, checkpoint, seed)
        checks: list[Tensor | Data] = []
        if held_out is not None:
            epoch = Batches(held_out, batch_size, groups, geometry, training=False).epoch()
            checks = list(islice(epoch, _VALIDATION_BATCHES))
        interval = int(np.clip(steps // _CHECKS, *_INTERVAL))
        with progress_bar("fit", range(checkpoint.done, steps)) as bar:
            for start in range(checkpoint.done, steps, interval):
                if overfitting_checks(run.history, interval) >= patience:
                    break
                stretch = range(start, min(start + interval, steps))
                rates = [lr * rate_factor((i + 0.5) / steps) if one_cycle else lr for i in stretch]
                run.train(stretch, rates, batches, bar)
                run.check(stretch.stop, checks)
        if run.best:
            trained.load_state_dict(run.best)
    return run.history


def rate_factor(progress: float) -> float:
    """One cycle as ``progress`` goes from 0 to 1: up to 1 in a line, then down on a cosine."""
    if progress < _WARM_UP:
        return 0.04 + 0.96 * progress / _WARM_UP
    return math.cos(math.pi / 2 * (progress - _WARM_UP) / (1 - _WARM_UP)) ** 2


@contextmanager
def own_state(seed: int, device: torch.device | str | None, progress: bool) -> Iterator[None]:
    """Seeds torch and turns gradients on, and gives the user's state back afterwards."""
    if device is not None:
        torch.empty(0, device=device)  # starts CUDA, so that its state is saved too
    gpus, kind = range(torch.cuda.device_count() * torch.cuda.is_initialized()), "cuda"
    if torch.backends.mps.is_available():
        gpus, kind = range(1), "mps"
    with (
        torch.random.fork_rng(gpus, device_type=kind),
        torch.inference_mode(False),
        torch.enable_grad(),
        progress_bars(progress),
    ):
        _reseed(seed, 0)
        yield


def _reseed(*keys: int) -> None:
    seed = int(np.random.SeedSequence(keys).generate_state(1)[0])
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed_all(seed)
    if torch.backends.mps.is_available():
        torch.mps.manual_seed(seed)


class _BareEncoder(nn.Module):
    """An encoder and its loss, with the methods of an autoencoder."""

    def __init__(self, encoder: nn.Module, geometry: GeometryPreservingLoss) -> None:
        super().__init__()
        self.encoder, self.geometry = encoder, geometry

    def encode(self, *inputs: Tensor) -> Tensor:
        return self.encoder(*inputs)

    def loss(self, z: Tensor, x: Tensor, batch: BatchLike) -> Tensor:
        return self.geometry(z, batch)


def _with_loss(model: nn.Module, geometry: GeometryPreservingLoss | None) -> Any:
    has_loss = all(hasattr(model, name) for name in ("encoder", "encode", "loss"))
    if has_loss == (geometry is not None):
        raise TypeError(
            "fit takes a GGAE or a baseline, which has its own loss, or else a bare encoder with "
            "one: fit(encoder, data, GeometryPreservingLoss(data))."
        )
    return model if geometry is None else _BareEncoder(model, geometry)


@contextmanager
def _borrowed(model: nn.Module, device: torch.device | str | None) -> Iterator[dict[str, Tensor]]:
    """Yields the loss's latest terms, and afterwards restores the dtype and the loss's mode."""
    losses = {m: m.training for m in model.modules() if isinstance(m, GeometryPreservingLoss)}
    dtype = next(model.parameters()).dtype
    if dtype.itemsize < 4:  # Adam's small updates would be rounded away
        model.float()
    model.to(device)
    try:
        with reported_terms(model) as terms:
            yield terms
    finally:
        if dtype.itemsize < 4:
            model.to(dtype)
        model.eval()
        for loss, was_training in losses.items():
            loss.train(was_training)


@dataclass
class _Run:
    """The state of training. Each stretch has a seed of its own, so resuming changes nothing."""

    model: Any
    inputs: Inputs
    reconstruct: Tensor | None
    terms: dict[str, Tensor]
    checkpoint: Checkpoint
    seed: int

    def __post_init__(self) -> None:
        self._sample_output()  # gives lazy layers their shapes
        is_fused = next(self.model.parameters()).device.type != "mps"
        self.optimizer = torch.optim.Adam(self.model.parameters(), fused=is_fused)
        self.history = History(self.checkpoint.notes.get("history"))
        self.best = _archive.section(self.checkpoint.state, "best.")
        if self.checkpoint.done:
            self._resume(self.checkpoint.state)

    def train(self, steps: range, rates: list[float], batches: Batches, bar: tqdm) -> None:
        _reseed(self.seed, steps.stop)
        self.model.train()
        records = []
        for rate, batch in zip(rates, batches, strict=False):
            self.optimizer.param_groups[0]["lr"] = rate
            self.optimizer.zero_grad()
            loss = self._loss(batch)
            records.append({**self.terms, "loss": loss.detach()})
            if loss.is_cpu and not loss.isfinite():  # an accelerator is not waited for
                break
            loss.backward()
            self.optimizer.step()
            bar.update()
        columns = {name: torch.stack([r[name] for r in records]).tolist() for name in records[-1]}
        for step, value in zip(steps, columns.pop("loss"), strict=False):
            if not math.isfinite(value):
                raise Diverged(f"The loss is {value} at step {step}. Lower lr or the weight.")
            self.history.append(value)
        for name, values in columns.items():
            self.history.terms.setdefault(name, []).extend(values)
        bar.set_postfix(loss=f"{self.history[-1]:.3g}", refresh=False)

    @torch.no_grad()
    def check(self, done: int, batches: list[Tensor | Data]) -> None:
        """Scores the validation ``batches``, if there are any, and saves the progress."""
        if batches:
            _reseed(self.seed, 0)
            self.model.eval()
            losses = [float(self._loss(batch)) for batch in batches]
            if not np.isfinite(losses).all():
                raise Diverged(
                    f"The validation loss is {np.mean(losses)} at step {done}. Check the features "
                    "of the validation nodes, or lower lr."
                )
            self.history.validation[done] = float(np.mean(losses))
            if self.history.best_step == done:
                self.best = copy.deepcopy(self.model.state_dict())
        if self.checkpoint.path is not None:
            state = {**self.model.state_dict(), "output": self._sample_output()}
            state.update({f"best.{name}": value for name, value in self.best.items()})
            for i, moments in self.optimizer.state_dict()["state"].items():
                state.update({f"adam.{i}.{name}": value for name, value in moments.items()})
            self.checkpoint.save(done, state, seed=self.seed, history=self.history.to_dict())

    def _loss(self, batch: Tensor | Data) -> Tensor:
        n_id = batch.n_id if isinstance(batch, Data) else batch
        z, x = self.inputs.encode(self.model.encode, n_id)
        if self.reconstruct is not None:
            x = send(dense_rows(self.reconstruct, n_id), z.device).to(z.dtype)
        return self.model.loss(z, x, batch)

    @torch.no_grad()
    def _sample_output(self) -> Tensor:
        """A few rows of ``z``, which tell apart two encoders that differ only in their code."""
        _reseed(self.seed, 0)
        nodes = torch.arange(min(8, self.inputs.num_nodes))
        return self.inputs.encode(self.model.eval().encode, nodes)[0].float().cpu()

    def _resume(self, state: dict[str, Tensor]) -> None:
        own = copy.deepcopy(self.model.state_dict())
        try:
            self.model.load_state_dict({name: state[name] for name in own if name in state})
            output = self._sample_output()
            differs = (output - state.get("output", output)).norm() > 1e-2 * output.norm()
        except RuntimeError:  # a weight is missing, or has another shape
            differs = True
        if differs:
            self.model.load_state_dict(own)
            self.checkpoint.refuse("model")
        saved = self.optimizer.state_dict()
        for i in saved["param_groups"][0]["params"]:
            if moments := _archive.section(state, f"adam.{i}."):
                saved["state"][i] = moments
        self.optimizer.load_state_dict(saved)
