"""Brings what earlier releases stored into today's form. No other module knows the old ones."""

from typing import Any

import torch
from torch import Tensor

Header = dict[str, Any]
Tensors = dict[str, Tensor]


def upgrade(header: Header, tensors: Tensors) -> None:
    """Changes the contents of a file in place."""
    steps = {"geodesics": _geodesics, "embedding": _embedding, "checkpoint": _checkpoint}
    if header["version"] < 3:
        steps[header["kind"]](header, tensors)
        for prefix in [name[:-4] for name in tensors if name.endswith("scaling.unit")]:
            if header.get("encoder") != "custom":  # all columns were in use
                width = len(tensors[f"{prefix}unit"])
                tensors[f"{prefix}num_features"] = torch.tensor(width)
                tensors[f"{prefix}used"] = torch.arange(width)


def add_code_moments(state: Tensors, prefix: str, width: int) -> None:
    """A ``GGAE``'s decoder that was saved without them read ``z`` as it was, and still does."""
    mean = state.get(f"{prefix}code_mean", torch.zeros(1))  # once as wide as z
    state[f"{prefix}code_mean"] = torch.cat([mean, mean.new_zeros(width - len(mean))])
    state.setdefault(f"{prefix}code_variance", torch.tensor(4.0))
    state.setdefault(f"{prefix}num_batches", torch.tensor(2**40))


def _geodesics(header: Header, tensors: Tensors) -> None:
    kind = header["node_type"]
    added: Header = {"type_counts": {kind: len(tensors["index"])} if kind else {}, "names": None}
    added |= {"length_source": None, "foreign_ids": False, "is_directed": False}
    added["adds_repeats"] = False  # of repeated affinities, the strongest counted
    header.update(added | header)


def _embedding(header: Header, tensors: Tensors) -> None:
    added: Header = {"method": "encoder" if header["encoder"] else "coordinates", "metric": "l2"}
    added |= {"preserve": "distances", "type_counts": {}, "quality": {}}
    added |= dict.fromkeys(["names", "length_source", "edge_types", "num_neighbors", "k"])
    header.update(added | header)
    header["columns"] = [[None, header.get("columns")]]
    if header["encoder"] == "stock" and "encoder.mean" in tensors:
        _scaling_from_moments(tensors, "encoder.scaling.")
        tensors["encoder.shift"] = torch.zeros(tensors["z"].size(1))


def _checkpoint(header: Header, tensors: Tensors) -> None:
    header.setdefault("notes", {})
    header["run"].setdefault("trains", "z" not in tensors)
    # "model" covered a loss's attributes; the weights and the output still tell the model. In a run
    # of embed the others cover what it derives from the features, which have a checksum too.
    for name in ["model", *["data", "loss", "reconstruct"] * ("features" in header["run"])]:
        header["run"].pop(name, None)
    if "encoder.mean" in tensors:
        _scaling_from_moments(tensors, "scaling.")
        for name in [name for name in tensors if name.startswith("encoder.layers.")]:
            tensors[name.replace("layers.", "")] = tensors.pop(name)


def _scaling_from_moments(tensors: Tensors, prefix: str) -> None:
    """Format 1 scaled the features by a mean and a spread."""
    mean, spread = tensors.pop("encoder.mean"), tensors.pop("encoder.spread")
    scaling = {"offset": 0 * mean.long(), "origin": mean, "unit": spread, "gain": 0 * mean}
    tensors.update({prefix + name: value for name, value in scaling.items()})
