"""The forms in which ``embed`` takes features and names."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
from support import plane
from torch.testing import assert_close

from pyg_ggae import Embedding, embed

FORMS = {
    "float64": torch.Tensor.double,
    "sparse tensor": torch.Tensor.to_sparse,
    "array with another axis": lambda x: x.numpy()[:, None],
    "DataFrame": lambda x: pd.DataFrame(x.numpy()),
    "scipy matrix": lambda x: scipy.sparse.csr_matrix(x.numpy()),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_forms_of_features(form):
    x = plane().x * (torch.rand(200, 2) < 0.9)
    expected, result = (embed(rows, 3, steps=5, method="encoder") for rows in (x, form(x)))
    assert_close(result.z, expected.z, atol=1e-3, rtol=0)
    assert_close(expected.transform(form(x)), expected.transform(x))


def test_names_come_back_and_frames_go_by_their_labels(tmp_path):
    graph = nx.relabel_nodes(nx.path_graph(60), lambda i: f"n{i}")
    x = pd.DataFrame({"along": np.arange(60.0), "odd": np.arange(60) % 2}, index=list(graph))
    embed(nx.to_pandas_edgelist(graph), 1, x=x.sample(frac=1), steps=200).save(tmp_path / "map")
    result = Embedding.load(tmp_path / "map")
    z = dict(zip(result.names, result.z, strict=True))
    assert abs(z["n50"] - z["n10"]) == pytest.approx(40, abs=0.5)
    assert abs(result.transform(x[["odd", "along"]])[20] - z["n20"]) < 1


def test_a_distance_matrix_with_features_beside_it():
    points = torch.rand(80, 3)
    result = embed(torch.cdist(points, points).numpy(), 3, x=points, steps=200)
    assert (torch.pdist(result.transform(points)) - torch.pdist(points)).abs().mean() < 0.03


def test_padded_names_are_found_as_the_edge_list_spelled_them():
    roads = pd.DataFrame({"source": ["a ", " b"], "target": ["b", "c "], "length": [1.0, 2.0]})
    result = embed(roads, 3, metric="linf")
    assert result.distance(roads["source"], roads["target"]).tolist() == pytest.approx([1, 2])
