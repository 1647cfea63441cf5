"""Graphs as people hold them give the distances of networkx's own searches, by name."""

import io
import re

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
from support import assert_same_table, plane

import pyg_ggae
from pyg_ggae import Geodesics, from_edge_list
from pyg_ggae.transforms import AffinityToLength, DropDirections, KNNGraph

ROADS = [("Lyon", "Paris", 4.5), ("Paris", "Lille", 2), ("Nice", "Lyon", 5), ("Lyon", "Paris", 9)]
CSV = "source,target,length\n" + "".join(f"{a},{b},{c}\n" for a, b, c in ROADS)
FROM_LILLE = {"Paris": 2, "Lyon": 6.5, "Nice": 11.5}


def distances_from(table, name):
    row = table.names.index(name)
    pairs = zip(table.index[row].tolist(), table.distance[row].tolist(), strict=True)
    return {table.names[j]: distance for j, distance in pairs if j != row}


def read(text, **options):
    return pd.read_csv(io.StringIO(text), **options)


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiGraph])
def test_networkx(kind, tmp_path):
    graph, random = kind(), np.random.default_rng(0)
    names = ["a", 7, (1, (2, "b")), 2.5, "7", -1, "lone"]
    graph.add_nodes_from(names)
    for u, v in random.integers(6, size=(14, 2)):
        graph.add_edge(names[u], names[v], length=int(random.integers(1, 9)), road="A1")
    Geodesics(graph).save(tmp_path / "table")
    table, both_ways = Geodesics.load(tmp_path / "table", graph), nx.MultiGraph()
    both_ways.add_edges_from(graph.edges(data=True))
    assert table.names == names
    for name in both_ways:
        expected = nx.single_source_dijkstra_path_length(both_ways, name, weight="length")
        assert {name: 0, **distances_from(table, name)} == expected


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        CSV.replace("source,target,length", "Source, TARGET , Distance"),
        "\ufeff" + CSV,
        CSV.replace(",", ", ") + ",,\n",
        read(CSV).assign(year=2020, road="A1", toll=True).to_csv(),
    ],
)
def test_edge_lists(text):
    assert distances_from(Geodesics(read(text)), "Lille") == FROM_LILLE


def test_numbers_as_names():
    assert Geodesics(read("source,target\n30,10\n,\n10,20\n")).names == [10, 20, 30]
    assert distances_from(Geodesics(read("source,target\n1,2\n2,depot\n")), "1") == {
        "2": 1,
        "depot": 2,
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CSV.replace(",", ";"), "sep="),
        (CSV.split("\n", 1)[1], "names="),
        ("Roads,,\n" + CSV, "skiprows="),
        (CSV.replace("Nice", "NA"), "Row 2 .*keep_default_na"),
        (CSV.replace("4.5", '"4,5"'), "decimal="),
        (CSV.replace("4.5", ""), "NaN"),
        ("a,b\n0,1\n1,2\n2,3\n", "edges or points"),
    ],
)
def test_unclear_edge_lists(text, message):
    with pytest.raises(ValueError, match=message):
        Geodesics(read(text))


@pytest.mark.parametrize(
    "form", [np.array, torch.tensor, pd.DataFrame, scipy.sparse.csr_matrix, np.asfortranarray]
)
def test_points(form):
    data = KNNGraph(drop_short_cuts=True)(plane().x)
    assert_same_table(Geodesics(form(data.x.numpy())), Geodesics(data))


def test_counts_are_points_and_pairs_of_ids_are_not():
    assert Geodesics(torch.poisson(torch.full((500, 3), 2.0)).long()).num_nodes == 500
    index = plane().edge_index
    for edges in (index, index.T, np.c_[index.T, np.ones(index.size(1)) / 2]):
        with pytest.raises(ValueError, match="edges or points"):
            Geodesics(edges)


def refusal(call, *args, **options):
    with pytest.raises(ValueError, match=r"\w") as caught:
        call(*args, **options)
    return str(caught.value)


def remedy(frame, kind):
    """Runs the line that the refusal of ``frame`` shows for edges or for points."""
    line = re.search(f"For {kind}: (.*)", refusal(Geodesics, frame))[1]
    return eval(line, {"pyg_ggae": pyg_ggae, "frame": frame})


@pytest.mark.parametrize(
    "frame",
    [
        read(CSV.replace("source,target", "from,to")),
        read(CSV.replace("source,target", "from,to")).assign(source=["osm", "osm", "us", "us"]),
        read(CSV.replace("source,target", "a,b")).reset_index(names="link"),
        read(CSV.replace("source,target", "u,v")).set_index(["u", "v"]),
        read(CSV.replace("source,target", "a,b"), dtype={"a": "category", "b": "category"}),
    ],
)
def test_the_remedy_for_a_table_of_edges(frame):
    assert distances_from(Geodesics(remedy(frame, "edges")), "Lille") == FROM_LILLE


def test_the_remedy_for_a_table_of_points():
    data = plane(k=10)
    frame = read(pd.DataFrame(data.x.double().numpy(), columns=["a", "b"]).to_csv())
    assert torch.equal(remedy(frame, "points").edge_index, data.edge_index)


def test_ends_in_the_index_and_two_kinds_of_nodes():
    indexed = read(CSV).groupby(["source", "target"]).min()
    assert distances_from(Geodesics(indexed), "Lille") == FROM_LILLE
    ratings = pd.DataFrame({"user": [1, 1, 2], "item": [1, 2, 2], "stars": [5, 3, 4]})
    assert "bipartite=True" in refusal(Geodesics, ratings)
    data = from_edge_list(ratings, source="user", target="item", length="stars", bipartite=True)
    expected = {("item", 1): 5, ("item", 2): 3, ("user", 2): 7}
    assert distances_from(Geodesics(data), ("user", 1)) == expected


@pytest.mark.parametrize(
    "names", [["01", "02", "A3"], ["1.0", "2.0", "x"], [str(2**60 + i) for i in range(3)]]
)
def test_names_that_read_csv_would_change_are_refused(names):
    text = "source,target\n{0},{1}\n{1},{2}\n,\n".format(*names)
    assert "dtype=str" in refusal(Geodesics, read(text))
    assert Geodesics(read(text, dtype=str)).names == names


@pytest.mark.parametrize("label", ["вес", 2, "time", "year", "x", "hops", "_w"])
@pytest.mark.parametrize(
    "values", [[60, 600], ["00:01:00", "0:10:00"], pd.to_timedelta([1, 10], "min")]
)
def test_any_other_column_of_numbers_or_durations_is_asked_about(label, values):
    frame = pd.DataFrame({"source": ["a", "b"], "target": ["b", "c"], label: values})
    name = re.search("edge_length='(.*?)'", refusal(Geodesics, frame))[1]
    assert distances_from(Geodesics(frame, edge_length=name), "a") == {"b": 60, "c": 660}


def test_dense_distances():
    points = torch.rand(40, 3)
    matrix = torch.cdist(points, points)
    expected, names = matrix.sort().values[:, 1:33], [f"n{i}" for i in range(40)]
    shuffled = pd.DataFrame(matrix.numpy(), names, names).sample(frac=1, axis=1, random_state=0)
    for form in (matrix, shuffled):
        assert "edge_length='values'" in refusal(Geodesics, form)
        table = Geodesics(form, edge_length="values")
        torch.testing.assert_close(table.distance, expected, atol=1e-4, rtol=0)
    assert table.names == names
    assert Geodesics(KNNGraph()(torch.rand(40, 40))).num_nodes == 40


def test_zeros_are_edges_only_if_the_entries_are_said_to_be_lengths():
    ring = nx.to_scipy_sparse_array(nx.cycle_graph(8), dtype=float)
    ring[0, 7] = ring[7, 0] = 0
    for form in (ring, ring.toarray(), ring.tobsr((2, 2)), ring.tocoo()):
        assert Geodesics(form).distance.max() == 7
    assert Geodesics(ring, edge_length="values").distance.max() == 3
    ring.eliminate_zeros()
    assert Geodesics((2 * ring).tobsr((2, 2)), edge_length="values").distance.max() == 14
    weighted = np.array([[0, 1, 2, 0], [1, 0, 2, 5], [2, 2, 0, 3], [0, 5, 3, 0]])
    assert "csr_array(matrix)" in refusal(Geodesics, weighted, edge_length="values")
    assert Geodesics(scipy.sparse.csr_array(weighted), edge_length="values").distance[0, 2] == 5


def test_repeated_entries_of_a_matrix_add_up():
    counts = scipy.sparse.coo_array((np.ones(5), ([0, 0, 0, 0, 1], [1, 1, 1, 1, 2])), (3, 3))
    assert Geodesics(AffinityToLength()(counts)).distance[0].tolist() == [0.25, 1.25]


@pytest.mark.parametrize(
    ("graph", "is_directed"),
    [
        (nx.cycle_graph(5, nx.DiGraph), True),
        (nx.DiGraph(nx.cycle_graph(5)), False),
        (read("source,target\n0,1\n1,2\n2,3\n3,4\n4,0\n"), False),
        (read("source,target\n0,1\n1,0\n1,2\n2,3\n"), True),
        (read("source,target,length\n0,1,1\n1,0,3\n1,2,1\n2,1,1\n"), True),
    ],
)
def test_directions_are_never_dropped_in_silence(graph, is_directed):
    assert ("directions dropped" in repr(pyg_ggae.embed(graph))) == is_directed
    if is_directed:
        for call in (pyg_ggae.embed, pyg_ggae.GeometryPreservingLoss):
            assert "DropDirections()(graph)" in refusal(call, graph, metric="linf")
        graph = DropDirections()(graph)
    assert pyg_ggae.embed(graph, 8, metric="linf", steps=5).distance(1, 0) == pytest.approx(1)


def test_names_that_cannot_be_saved(tmp_path):
    with pytest.raises(TypeError, match=r"frozenset.*\.names"):
        Geodesics(nx.Graph([(frozenset("a"), 1)])).save(tmp_path / "table")
    assert not list(tmp_path.iterdir())
