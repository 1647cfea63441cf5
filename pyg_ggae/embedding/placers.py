"""How a result places new points by their features: among the nearest, or by an encoder."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from pyg_ggae import _archive
from pyg_ggae.embedding.cosine.extension import by_vote
from pyg_ggae.embedding.feature_index import FeatureIndex
from pyg_ggae.graph.reading.features import Features
from pyg_ggae.models.cosine_encoder import CosineEncoder
from pyg_ggae.models.feature_encoder import FeatureEncoder
from pyg_ggae.training.encoding import Inputs


class Placer:
    """That of a result without features. The attributes are those of ``Embedding``."""

    method: str = "coordinates"
    encoder: Any = None
    scale: float = 1.0
    centre: Tensor | None = None
    features: FeatureIndex | None = None
    num_neighbors: list[int] | None = None
    joins_components = False  # whether different components lie where they do for a reason

    def place(self, x: Features, edge_index: Tensor | None, z: Tensor, among: Tensor) -> Tensor:
        """Rows for the points ``x``, ``among`` those of ``z`` that this mask marks."""
        raise ValueError(
            "This embedding was made without features, so it cannot place points by theirs. "
            "Embed the graph with x=, or place new nodes by their edges with extend."
        )

    def state(self) -> tuple[dict[str, Any], dict[str, Tensor | None]]:
        """The header and the tensors of a file."""
        header = {name: getattr(self, name) for name in ("method", "scale", "num_neighbors")}
        tensors, header["encoder"] = {"centre": self.centre}, None
        if self.features is not None:
            tensors |= {f"features.{name}": part for name, part in self.features.state().items()}
        if self.encoder is not None:
            is_stock = type(self.encoder) in (FeatureEncoder, CosineEncoder)
            header["encoder"] = "stock" if is_stock else "custom"
            tensors |= self.encoder.state_dict(prefix="encoder.")
        return header, tensors


class NearestFeatures(Placer):
    features: FeatureIndex

    def __init__(self, features: FeatureIndex) -> None:
        self.features = features

    def place(self, x: Features, edge_index: Tensor | None, z: Tensor, among: Tensor) -> Tensor:
        return self.features.place(x, z, among)


class LayoutEncoder(Placer):
    method = "encoder"

    def __init__(self, encoder: nn.Module, hops: list[int] | None, scale: float) -> None:
        self.encoder, self.num_neighbors, self.scale = encoder, hops, scale

    def place(self, x: Features, edge_index: Tensor | None, z: Tensor, among: Tensor) -> Tensor:
        return self.scale * Inputs(self.encoder, x, edge_index, self.num_neighbors).encode_all()


class AngleEncoder(Placer):
    centre: Tensor
    joins_components = True

    def __init__(
        self, encoder: nn.Module, hops: list[int] | None, centre: Tensor, method: str
    ) -> None:
        self.encoder, self.num_neighbors, self.centre, self.method = encoder, hops, centre, method

    def directions(self, x: Features, edge_index: Tensor | None) -> Tensor:
        output = Inputs(self.encoder, x, edge_index, self.num_neighbors).encode_all()
        return normalize(output - self.centre)

    def place(self, x: Features, edge_index: Tensor | None, z: Tensor, among: Tensor) -> Tensor:
        rows = self.directions(x, edge_index)
        return rows if self.method == "encoder" else by_vote(rows, z[among])


def from_state(header: dict[str, Any], tensors: dict[str, Tensor], own: nn.Module | None) -> Placer:
    """The placer that a file holds. If it has the user's ``own`` encoder, that is filled."""
    weights, centre = _archive.section(tensors, "encoder."), tensors.get("centre")
    if header["encoder"] == "custom" and own is None:
        raise ValueError(
            "The file holds the weights of your own encoder, but no code. Pass a module of the "
            "same architecture: Embedding.load(path, encoder=...)."
        )
    if not header["encoder"]:
        if own is not None:
            raise ValueError("The file holds no encoder. Leave encoder= out.")
        features = _archive.section(tensors, "features.")
        return NearestFeatures(FeatureIndex.from_state(features)) if features else Placer()
    with torch.random.fork_rng([], device_type="cuda"):
        encoder = own or (FeatureEncoder if centre is None else CosineEncoder).sized_for(weights)
    encoder.load_state_dict(weights)
    if centre is None:
        return LayoutEncoder(encoder, header["num_neighbors"], header["scale"])
    return AngleEncoder(encoder, header["num_neighbors"], centre, header["method"])
