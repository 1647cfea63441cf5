"""Files in tests/data were written by format version 1, and must open in every later release."""

from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import torch
from support import assert_same_table, messy_graph, path, plane
from torch.testing import assert_close

from pyg_ggae import Embedding, GeodesicLoader, Geodesics, GeometryPreservingLoss, _archive, embed

STORED = Path(__file__).parent / "data"


@pytest.mark.parametrize("seed", range(3))
def test_table_round_trip(seed, tmp_path, device):
    data = messy_graph(seed)
    table, z = Geodesics(data, k=9, radius=3), torch.randn(data.num_nodes, 2)
    table.to(device).save(tmp_path / "table")
    loaded = Geodesics.load(tmp_path / "table", data)
    assert_same_table(loaded, table)
    assert repr(loaded) == repr(table)
    assert GeometryPreservingLoss(loaded)(z) == GeometryPreservingLoss(table)(z)


def test_table_of_another_graph(tmp_path):
    data = plane()
    Geodesics(data).save(tmp_path / "table")
    longer = data.clone().update({"edge_length": 2 * data.edge_length})
    for other in (plane(seed=1), plane(201), longer):
        with pytest.raises(ValueError, match="another graph"):
            Geodesics.load(tmp_path / "table", other)
    with pytest.raises(ValueError, match="another graph"):
        GeodesicLoader(plane(seed=1), Geodesics.load(tmp_path / "table"), batch_size=4)


@pytest.mark.parametrize("kind", ["stock", "custom", "free"])
def test_embedding_round_trip(kind, tmp_path):
    def encoder():
        return torch.nn.Linear(2, 2) if kind == "custom" else None

    data = path(9) if kind == "free" else plane()
    result = embed(data, encoder=encoder(), steps=3, method="auto" if kind == "free" else "encoder")
    result.save(tmp_path / "result")
    loaded = Embedding.load(tmp_path / "result", encoder=encoder())
    for name in ("z", "distortion", "edge_index"):
        assert torch.equal(getattr(loaded, name), getattr(result, name))
    if kind != "free":
        assert_close(loaded.transform(data.x), result.z)
    if kind == "custom":
        with pytest.raises(ValueError, match="encoder="):
            Embedding.load(tmp_path / "result")


@pytest.mark.parametrize(("cls", "name"), [(Geodesics, "geodesics"), (Embedding, "embedding")])
def test_damaged_files(cls, name, tmp_path):
    whole = (STORED / f"{name}_v1.npz").read_bytes()
    flipped = whole[:200] + bytes([whole[200] ^ 1]) + whole[201:]
    for content in (b"", whole[:50], whole[: len(whole) // 2], whole[:-5], flipped, b"text"):
        (tmp_path / "file").write_bytes(content)
        with pytest.raises(ValueError, match="truncated, damaged or not"):
            cls.load(tmp_path / "file")


def test_newer_version_other_kind_and_pickle(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(_archive, "VERSION", _archive.VERSION + 1)
        Geodesics(path(5)).save(tmp_path / "new")
    with pytest.raises(ValueError, match=r"newer.*Upgrade"):
        Geodesics.load(tmp_path / "new")
    with pytest.raises(ValueError, match="kind 'geodesics'"):
        Embedding.load(STORED / "geodesics_v1.npz")
    np.savez(tmp_path / "pickled.npz", header=np.array({"kind": "geodesics"}, object))
    with pytest.raises(ValueError, match="allow_pickle"):
        Geodesics.load(tmp_path / "pickled.npz")


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    def fail(file, **arrays):
        file.write(b"half")
        raise OSError("No space left on device")

    Geodesics(path(5)).save(tmp_path / "table")
    monkeypatch.setattr(np, "savez", fail)
    with pytest.raises(OSError, match="No space"):
        Geodesics(path(9)).save(tmp_path / "table")
    assert Geodesics.load(tmp_path / "table").num_nodes == 5
    assert [file.name for file in tmp_path.iterdir()] == ["table"]


def test_version_1_files(tmp_path):
    data, line = path(6), torch.arange(6.0)[:, None]
    table = Geodesics.load(STORED / "geodesics_v1.npz", data)
    assert table.distance[0].tolist() == [1, 2, 3]
    assert GeometryPreservingLoss(table, rank_weight=0, global_weight=4)(line) < 1e-6

    result = Embedding.load(STORED / "embedding_v1.npz")
    assert_close(result.transform(line), result.z, atol=1e-4, rtol=0)
    assert_close(torch.pdist(result.z), torch.pdist(line), atol=0.05, rtol=0)
    assert result.distance(0, 5).item() == pytest.approx(5, abs=0.05)

    (tmp_path / "run").write_bytes((STORED / "checkpoint_v1.npz").read_bytes())
    resumed = embed(data, 1, checkpoint=tmp_path / "run")
    assert_close(torch.pdist(resumed.z), torch.pdist(line), atol=0.05, rtol=0)


def test_version_2_files(tmp_path):
    graph = nx.path_graph("abcdef")
    table = Geodesics.load(STORED / "geodesics_v2.npz", graph)
    assert (table.names, table.distance[0].tolist()) == (list("abcdef"), [1, 2, 3])

    (tmp_path / "run").write_bytes((STORED / "checkpoint_v2.npz").read_bytes())
    resumed = embed(graph, 6, metric="linf", steps=40, checkpoint=tmp_path / "run")
    for result in (Embedding.load(STORED / "embedding_v2.npz"), resumed):
        assert result.distance("a", list("bdf")).tolist() == [1, 3, 5]


def test_any_changed_byte_is_harmless_or_damage(tmp_path):
    table = Geodesics(path(3))
    table.save(tmp_path / "table")
    whole, messages = (tmp_path / "table").read_bytes(), []
    for at in range(0, len(whole), 3):
        (tmp_path / "file").write_bytes(whole[:at] + bytes([whole[at] ^ 0x41]) + whole[at + 1 :])
        try:
            assert_same_table(Geodesics.load(tmp_path / "file"), table)
        except ValueError as error:
            messages.append(str(error))
    assert len(messages) > len(whole) / 6
    assert all("damaged" in message for message in messages)


def test_saving_keeps_permissions_and_links_and_expands_the_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    Geodesics(path(3)).save("~/table")
    (tmp_path / "table").chmod(0o640)
    (tmp_path / "link").symlink_to("table")
    Geodesics(path(7)).save(tmp_path / "link")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "table").stat().st_mode & 0o777 == 0o640
    assert Geodesics.load("~/table").num_nodes == 7
