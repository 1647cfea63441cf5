"""One training loop for GGAE and all its rivals."""

from collections.abc import Iterable
from itertools import chain, islice, repeat
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader
from torch_geometric.data import Data
from tqdm.auto import tqdm

from pyg_ggae import _checks
from pyg_ggae.baselines.plain import AE
from pyg_ggae.embedding.schedule import rate_factor
from pyg_ggae.loader.loader import GeodesicLoader
from pyg_ggae.models.ggae import GGAE

_COMPANIONS = {"stress": 3, "normalized": 16}  # a metric takes more pairs to see than a length
_CHECK_EVERY = 25  # steps, since reading a value waits for the GPU


class Diverged(RuntimeError):
    """The loss is no longer finite."""


def fit(
    model: AE | GGAE,
    data: Data,
    *,
    steps: int,
    batch_size: int,
    lr: float = 1e-3,
    groups: Tensor | None = None,
    one_cycle: bool = True,
    progress: bool = True,
) -> list[float]:
    """Trains ``model`` on ``data.x`` with Adam, and returns each step's loss.

    Batches are uniform draws, except that a ``GGAE`` with one of our estimators gets as many nodes
    from a ``GeodesicLoader``. They follow ``torch.manual_seed``. The model is left in evaluation
    mode.

    Args:
        model: A baseline or a ``GGAE``, whose encoder works on features alone.
        data: The training graph. Put ``data.x`` on the model's device if it fits there.
        steps: The number of updates.
        batch_size: The number of nodes in a batch.
        lr: The peak learning rate.
        groups: A label per node, such as ``data.sequence``. Batches then hold whole groups.
        one_cycle: Whether the rate rises to ``lr`` and falls to 0. The paper keeps it constant.
        progress: Whether to show a progress bar.
    """
    steps, batch_size = _checks.count("steps", steps), _checks.count("batch_size", batch_size)
    geometry = model.geometry if isinstance(model, GGAE) and model.geometry.scale_free else None
    loader: Iterable[Any]
    if groups is None and geometry is not None and geometry.geodesics is not None:
        companions = min(_COMPANIONS[geometry.estimator], geometry.geodesics.index.size(1))
        loader = GeodesicLoader(
            Data(num_nodes=data.num_nodes),
            geometry.geodesics,
            batch_size=max(1, batch_size // (1 + companions)),
            num_companions=companions,
        )
    else:
        loader = _uniform_batches(groups, data.num_nodes, batch_size)

    device, losses = next(model.parameters()).device, []
    optimizer = torch.optim.Adam(model.train().parameters(), fused=True)
    batches = islice(chain.from_iterable(repeat(loader)), steps)
    for step, batch in enumerate(tqdm(batches, "fit", steps, leave=False, disable=not progress)):
        n_id = batch.n_id if isinstance(batch, Data) else batch
        x = data.x[n_id.to(data.x.device, non_blocking=True)].to(device)
        z = model.encode(x)
        optimizer.param_groups[0]["lr"] = lr * (
            rate_factor((step + 0.5) / steps) if one_cycle else 1
        )
        optimizer.zero_grad()
        loss = model.loss(z, x, batch)
        if (loss.is_cpu or step % _CHECK_EVERY == 0 or step == steps - 1) and not loss.isfinite():
            raise Diverged(f"The loss is {loss.item()} at step {step}. Lower lr or the weight.")
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    model.eval()
    return torch.stack(losses).tolist()


def _uniform_batches(groups: Tensor | None, num_nodes: int, batch_size: int) -> Iterable[Tensor]:
    if groups is None:
        nodes: Any = range(num_nodes)
        return DataLoader(nodes, batch_size, True, collate_fn=torch.tensor)
    if groups.shape != (num_nodes,):
        raise ValueError(f"groups must have shape [{num_nodes}], not {list(groups.shape)}.")
    members = groups.argsort(stable=True).cpu().split(groups.unique(return_counts=True)[1].tolist())
    count = max(1, batch_size * len(members) // num_nodes)
    return DataLoader(members, count, True, collate_fn=torch.cat)
