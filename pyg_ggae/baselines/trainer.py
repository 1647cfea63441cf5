"""One training loop for GGAE and all its rivals."""

from collections.abc import Iterable
from itertools import chain, islice, repeat
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data
from tqdm.auto import tqdm

from pyg_ggae import _checks
from pyg_ggae.baselines.plain import AE
from pyg_ggae.embedding.schedule import global_weight, rate_factor
from pyg_ggae.loader.loader import GeodesicLoader
from pyg_ggae.models.ggae import GGAE

_COMPANIONS = 7


def fit(
    model: AE | GGAE,
    data: Data,
    *,
    steps: int,
    batch_size: int,
    lr: float = 1e-3,
    groups: Tensor | None = None,
    progress: bool = True,
) -> list[float]:
    """Trains ``model`` on ``data.x`` with Adam and a one-cycle rate, and returns each step's loss.

    Batches are uniform draws, except that a ``GGAE`` with one of our estimators gets as many nodes
    from a ``GeodesicLoader``, and the fading global weight of ``embed``. They follow
    ``torch.manual_seed``. The model is left in evaluation mode.

    Args:
        model: A baseline or a ``GGAE``, whose encoder works on features alone.
        data: The training graph.
        steps: The number of updates.
        batch_size: The number of nodes in a batch.
        lr: The peak learning rate.
        groups: A label per node, such as ``data.sequence``. Batches then hold whole groups.
        progress: Whether to show a progress bar.
    """
    steps, batch_size = _checks.count("steps", steps), _checks.count("batch_size", batch_size)
    geometry = model.geometry if isinstance(model, GGAE) and model.geometry.scale_free else None
    loader: Iterable[Any]
    if groups is None and geometry is not None and geometry.geodesics is not None:
        anchors = max(1, batch_size // (1 + _COMPANIONS))
        options: dict[str, Any] = {"batch_size": anchors, "num_companions": _COMPANIONS}
        loader = GeodesicLoader(Data(x=data.x), geometry.geodesics, **options)
    else:
        members = _members(groups, data.num_nodes)
        count = max(1, batch_size * len(members) // data.num_nodes)
        loader = torch.utils.data.DataLoader(members, count, True, collate_fn=torch.cat)

    device, losses = next(model.parameters()).device, []
    optimizer = torch.optim.Adam(model.train().parameters(), fused=True)
    initial_weight = geometry.global_weight if geometry is not None else 0
    batches = islice(chain.from_iterable(repeat(loader)), steps)
    for step, batch in enumerate(tqdm(batches, "fit", steps, leave=False, disable=not progress)):
        x = (batch.x if isinstance(batch, Data) else data.x[batch]).to(device)
        z = model.encode(x)
        if geometry is not None and initial_weight and step % 10 == 0:
            local = float(geometry.per_node(z.detach(), batch).mean())
            geometry.global_weight = global_weight(step / steps, local)
        optimizer.param_groups[0]["lr"] = lr * rate_factor((step + 0.5) / steps)
        optimizer.zero_grad()
        loss = model.loss(z, x, batch)
        if not loss.isfinite():
            raise RuntimeError(f"The loss is {loss.item()} at step {step}. Lower lr or the weight.")
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    if geometry is not None:
        geometry.global_weight = initial_weight
    model.eval()
    return losses


def _members(groups: Tensor | None, num_nodes: int) -> Any:
    if groups is None:
        return torch.arange(num_nodes)[:, None]
    if groups.shape != (num_nodes,):
        raise ValueError(f"groups must have shape [{num_nodes}], not {list(groups.shape)}.")
    return groups.argsort(stable=True).cpu().split(groups.unique(return_counts=True)[1].tolist())
