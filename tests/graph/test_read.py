"""Every form of a graph gives the table of its clean twin."""

import copy

import numpy as np
import pytest
import scipy.sparse
import torch
import torch_geometric.transforms as T
from support import assert_same_table, messy_graph, path, plane
from torch_geometric import EdgeIndex
from torch_geometric.data import Data, HeteroData
from torch_geometric.io import read_obj
from torch_geometric.utils import remove_self_loops, to_undirected

from pyg_ggae import Geodesics


def clean_twin(seed):
    data = messy_graph(seed)
    length = (data.edge_length * 8).round().float()  # exact in every type
    index, length = to_undirected(*remove_self_loops(data.edge_index, length), reduce="min")
    return Data(edge_index=index, edge_length=length, num_nodes=data.num_nodes)


def variant(data, index=None, length=None):
    index = data.edge_index if index is None else index
    length = data.edge_length if length is None else length
    return Data(edge_index=index, edge_length=length, num_nodes=data.num_nodes)


def with_extra(data, index, length):
    return variant(
        data, torch.cat([index, data.edge_index], 1), torch.cat([length, data.edge_length])
    )


def as_scipy(data):
    shape = (data.num_nodes,) * 2
    return scipy.sparse.coo_array((data.edge_length.numpy(), data.edge_index.numpy()), shape)


def as_hetero(data):
    hetero, half = HeteroData(), data.num_edges // 2
    hetero["a"].num_nodes = data.num_nodes
    for name, part in (("first", slice(half)), ("second", slice(half, None))):
        hetero["a", name, "a"].edge_index = data.edge_index[:, part]
        hetero["a", name, "a"].edge_length = data.edge_length[part]
    return hetero


FORMS = {
    "int32": lambda d: variant(d, d.edge_index.int()),
    "EdgeIndex": lambda d: variant(d, EdgeIndex(d.edge_index)),
    "one-way": lambda d: d.edge_subgraph(d.edge_index[0] < d.edge_index[1]),
    "shuffled": lambda d: d.edge_subgraph(torch.randperm(d.num_edges)),
    "doubled": lambda d: with_extra(d, d.edge_index, d.edge_length),
    "longer duplicates": lambda d: with_extra(d, d.edge_index, d.edge_length + 1),
    "loops": lambda d: with_extra(d, torch.arange(4).expand(2, 4), torch.ones(4)),
    "infinite": lambda d: with_extra(d, torch.randint(5, (2, 9)), torch.full((9,), torch.inf)),
    "column": lambda d: variant(d, length=d.edge_length[:, None]),
    "integer": lambda d: variant(d, length=d.edge_length.long()),
    "half": lambda d: variant(d, length=d.edge_length.half()),
    "bfloat16": lambda d: variant(d, length=d.edge_length.bfloat16()),
    "double": lambda d: variant(d, length=d.edge_length.double()),
    "numpy": lambda d: variant(d, d.edge_index.numpy(), d.edge_length.numpy()),
    "requires grad": lambda d: variant(d, length=d.edge_length.clone().requires_grad_()),
    "csr adj_t": lambda d: T.ToSparseTensor(layout=torch.sparse_csr)(d),
    "coo adj_t": lambda d: T.ToSparseTensor(layout=torch.sparse_coo)(d),
    "scipy csr": lambda d: scipy.sparse.csr_matrix(as_scipy(d)),
    "scipy coo": as_scipy,
    "hetero": as_hetero,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("seed", range(6))
def test_forms_equal_their_clean_twin(form, seed):
    data = clean_twin(seed)
    source = "values" if form.startswith("scipy") else None
    assert_same_table(Geodesics(FORMS[form](data), edge_length=source, k=6), Geodesics(data, k=6))


@pytest.mark.parametrize(
    "layout", [torch.sparse_csr, pytest.param(None, marks=pytest.mark.compiled)]
)
@pytest.mark.parametrize("seed", range(3))
def test_values_of_adj_t(layout, seed):
    data = clean_twin(seed)
    sparse = T.ToSparseTensor("edge_length", layout=layout)(data)
    del sparse.edge_length
    assert_same_table(Geodesics(sparse, edge_length="adj_t"), Geodesics(data))
    with pytest.raises(ValueError, match="edge_length='adj_t'"):
        Geodesics(sparse)
    del data.edge_length
    assert_same_table(Geodesics(T.ToSparseTensor(layout=layout)(data)), Geodesics(data))


def test_lengths_on_any_device(device):
    data = clean_twin(0)
    assert_same_table(Geodesics(data, edge_length=data.edge_length.to(device)), Geodesics(data))
    assert_same_table(Geodesics(data.clone().to(device)), Geodesics(data))


def test_scikit_learn_matrix():
    from sklearn.neighbors import kneighbors_graph

    data = plane(k=5)
    table = Geodesics(
        kneighbors_graph(data.x.double().numpy(), 5, mode="distance"), edge_length="values"
    )
    torch.testing.assert_close(table.distance, Geodesics(data).distance)


def test_mesh_takes_lengths_from_its_positions():
    pos = torch.tensor([[0.0, 0, 0], [3, 0, 0], [0, 4, 0], [3, 4, 0]])
    table = Geodesics(Data(pos=pos, face=torch.tensor([[0, 1, 2], [1, 3, 2]]).t()))
    assert table.distance.tolist() == [[3, 4, 7], [3, 4, 5], [3, 4, 5], [3, 4, 7]]


def test_real_mesh(real):
    mesh = read_obj(real("meshes/spot.obj"))
    twin = T.Distance(norm=False)(T.FaceToEdge()(mesh))
    expected = Geodesics(twin, edge_length="edge_attr").distance
    torch.testing.assert_close(Geodesics(mesh).distance, expected)


def test_int32_ids_of_a_large_graph():
    data = path(140_000)
    small = Data(edge_index=data.edge_index.int(), num_nodes=140_000)
    assert torch.equal(Geodesics(small, k=2).index, Geodesics(data, k=2).index)


def test_as_many_nodes_as_edges_and_trailing_isolated_nodes():
    data = Data(x=torch.rand(5, 1), edge_index=path(4, True).edge_index[:, [0, 1, 2, 3, 3]])
    data.miles = torch.tensor([1.0, 2, 4, 8, 9])
    table = Geodesics(data, edge_length="miles")
    assert table.distance[[0, 4]].tolist() == [[1, 3, 7], [torch.inf] * 3]


def test_data_is_unchanged():
    data = messy_graph(0)
    before = copy.deepcopy(data.to_dict())
    Geodesics(data, node_mask=torch.arange(data.num_nodes) > 0).coordinates.sum()
    torch.testing.assert_close(data.to_dict(), before, rtol=0, atol=0)


def test_hetero_choices():
    data = as_hetero(clean_twin(1))
    data["b"].num_nodes = 3
    data["a", "has", "b"].edge_index = torch.tensor([[0], [2]])
    first = data["a", "first", "a"]
    twin = Data(**first.to_dict(), num_nodes=data["a"].num_nodes)
    assert_same_table(Geodesics(data, node_type="a", edge_types=[first._key]), Geodesics(twin))
    for options, message in [
        ({"node_type": "c"}, "node_type must be one of"),
        ({"node_type": "a", "edge_types": [("a", "lacks", "b")]}, "drawn from"),
    ]:
        with pytest.raises(ValueError, match=message):
            Geodesics(data, **options)
    del first.edge_length
    with pytest.raises(ValueError, match="Only some edge types"):
        Geodesics(data, node_type="a")


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"edge_length": torch.tensor([1, -0.5, 1])}, r"negative \(first: edge 1, -0.5\)"),
        ({"edge_length": torch.tensor([1, 1, np.nan])}, r"NaN \(first: edge 2.*inf"),
        ({"edge_length": torch.ones(4)}, r"shape \[4\].*3 edges"),
        ({"edge_length": torch.full((3,), 3e38)}, "unit of length"),
        ({"edge_weight": torch.rand(3)}, "affinities.*edge_length='edge_weight'"),
        ({"edge_attr": torch.rand(3, 1)}, "affinities.*edge_length='edge_attr'"),
        ({"edge_index": torch.tensor([[0], [4]])}, r"\[0, 4\].*0 to 3"),
        ({"edge_index": torch.tensor([[-1], [2]])}, "Number the nodes from 0"),
        ({"edge_index": torch.zeros(3, 2).long()}, r"shape \[2, E\]"),
    ],
)
def test_bad_graphs(attributes, message):
    with pytest.raises(ValueError, match=message):
        Geodesics(path(4).update(attributes))


@pytest.mark.parametrize("edge_attr", [torch.rand(3, 2), torch.ones(3, 1)])
def test_edge_features_mean_hops(edge_attr):
    assert Geodesics(path(4).update({"edge_attr": edge_attr})).distance[0].tolist() == [1, 2, 3]


def test_wrong_name_and_wrong_type():
    with pytest.raises(ValueError, match="names no attribute"):
        Geodesics(path(4), edge_length="miles")
    with pytest.raises(TypeError, match=r"Data\(edge_index"):
        Geodesics(path(4).edge_index.tolist())
