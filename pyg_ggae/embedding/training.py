"""Trains an encoder on the geometry loss."""

import inspect
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn
from torch.utils.data import RandomSampler
from torch_geometric.data import Data
from torch_geometric.nn import MessagePassing

from pyg_ggae._archive import section
from pyg_ggae.embedding.schedule import rate_factor
from pyg_ggae.loader.loader import GeodesicLoader
from pyg_ggae.loss.module import GeometryPreservingLoss

_ANCHORS, _COMPANIONS = 128, 7
_PEAK_RATE = 5e-3
_ROWS_AT_ONCE = 8192


class Training:
    """Adam on batches of a ``GeodesicLoader``, with one cycle of the learning rate."""

    STEPS, SEGMENT = 2000, 250

    def __init__(
        self,
        encoder: nn.Module,
        data: Data,
        geometry: GeometryPreservingLoss,
        num_neighbors: Sequence[int] | None,
    ) -> None:
        self.encoder, self.data, self.geometry = encoder, data, geometry
        self.is_gnn = takes_edges(encoder)
        table = geometry.geodesics
        assert table is not None
        self.whole_graph = self.is_gnn and num_neighbors is None
        anchors = table.distance[:, 0].isfinite().nonzero().flatten()
        self.batch_size = min(_ANCHORS, len(anchors))
        self.sampler = RandomSampler(range(len(anchors)), True, self.batch_size * self.SEGMENT)
        self.loader = GeodesicLoader(
            Data(num_nodes=table.num_nodes) if self.whole_graph else data,
            table,
            batch_size=self.batch_size,
            num_neighbors=num_neighbors or (),
            input_nodes=anchors,
            num_companions=_COMPANIONS,
            check_graph=False,
            sampler=self.sampler,
        )
        self.optimizer = torch.optim.Adam(encoder.parameters(), fused=True)

    def run(self, start: int, stop: int, total: int) -> Iterator[None]:
        self.encoder.train()
        device = device_of(self.encoder)
        for step, batch in zip(range(start, stop), self.loader, strict=False):
            batch = batch.to(device)
            z = _call(
                self.encoder, self.data.to(device) if self.whole_graph else batch, self.is_gnn
            )
            if self.whole_graph:
                z = z[batch.n_id]
            loss = self.geometry(z, batch)
            if (step - start) % 10 == 0 and loss.isnan():
                raise RuntimeError(f"The encoder's output is NaN or infinite at step {step}.")
            self.optimizer.param_groups[0]["lr"] = _PEAK_RATE * rate_factor((step + 0.5) / total)
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
            yield

    def state(self) -> dict[str, Tensor]:
        state = {f"encoder.{name}": value for name, value in self.encoder.state_dict().items()}
        for i, moments in self.optimizer.state_dict()["state"].items():
            state.update({f"adam.{i}.{name}": value for name, value in moments.items()})
        return state

    def restore(self, state: dict[str, Tensor]) -> None:
        self.encoder.load_state_dict(section(state, "encoder."))
        saved = self.optimizer.state_dict()
        moments = {i: section(state, f"adam.{i}.") for i in saved["param_groups"][0]["params"]}
        self.optimizer.load_state_dict({**saved, "state": {i: m for i, m in moments.items() if m}})

    def result(self) -> Tensor:
        return encode(self.encoder, self.data)


def takes_edges(encoder: nn.Module) -> bool:
    """Whether ``encoder`` is a GNN, to be called as ``encoder(x, edge_index)``."""
    return "edge_index" in inspect.signature(encoder.forward).parameters or any(
        isinstance(module, MessagePassing) for module in encoder.modules()
    )


def device_of(encoder: nn.Module) -> torch.device:
    return next(encoder.parameters()).device


@torch.no_grad()
def encode(encoder: nn.Module, data: Data) -> Tensor:
    """The encoder's output for all of ``data``, in evaluation mode, on the CPU."""
    encoder.eval()
    is_gnn = takes_edges(encoder)
    parts = [data] if is_gnn else [Data(x=x) for x in data.x.split(_ROWS_AT_ONCE)]
    device = device_of(encoder)
    return torch.cat([_call(encoder, part.to(device), is_gnn).float().cpu() for part in parts])


def _call(encoder: nn.Module, data: Data, is_gnn: bool) -> Tensor:
    return encoder(data.x, data.edge_index) if is_gnn else encoder(data.x)
