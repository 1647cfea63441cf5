"""Files in tests/data were written by released versions, and must open in every later release."""

import contextlib
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import torch
from support import assert_same_table, messy_graph, path, plane
from torch.testing import assert_close
from torch_geometric.data import Data

from pyg_ggae import (
    GGAE,
    Embedding,
    GeodesicLoader,
    Geodesics,
    GeometryPreservingLoss,
    _archive,
    _checkpoint,
    embed,
    fit,
)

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


@pytest.fixture
def resume(tmp_path, monkeypatch):
    """Makes a call with a copy of a stored checkpoint, and checks that it went on from there."""

    def run(name, call):
        header, state = _archive.read(STORED / name, "checkpoint")
        assert header["done"] > 0
        saved = []
        with monkeypatch.context() as patch:
            patch.setattr(_checkpoint.Checkpoint, "save", lambda *a, **k: saved.append(a[1]))
            (tmp_path / "run").write_bytes((STORED / name).read_bytes())
            result = call(tmp_path / "run")
            assert all(done > header["done"] for done in saved)  # no step was taken again
            # Other values in the file give another result, or are noticed.
            changed = {
                k: v + torch.rand(v.shape) if v.is_floating_point() else v for k, v in state.items()
            }
            _archive.write(tmp_path / "run", "checkpoint", header, changed)
            with contextlib.suppress(ValueError):
                assert not torch.allclose(call(tmp_path / "run").z, result.z)
        return result

    return run


def test_version_1_files(resume):
    data, line = path(6), torch.arange(6.0)[:, None]
    table = Geodesics.load(STORED / "geodesics_v1.npz", data)
    assert table.distance[0].tolist() == [1, 2, 3]
    assert (
        GeometryPreservingLoss(table, rank_weight=0, global_weight=4, precision_weight=0)(line)
        < 1e-6
    )

    result = Embedding.load(STORED / "embedding_v1.npz")
    assert_close(result.transform(line), result.z, atol=1e-4, rtol=0)
    assert_close(torch.pdist(result.z), torch.pdist(line), atol=0.05, rtol=0)
    assert result.distance(0, 5).item() == pytest.approx(5, abs=0.05)

    resumed = resume("checkpoint_v1.npz", lambda file: embed(data, 1, checkpoint=file))
    assert_close(torch.pdist(resumed.z), torch.pdist(line), atol=0.05, rtol=0)


def test_version_2_files(resume):
    graph = nx.path_graph("abcdef")
    table = Geodesics.load(STORED / "geodesics_v2.npz", graph)
    assert (table.names, table.distance[0].tolist()) == (list("abcdef"), [1, 2, 3])

    options = {"metric": "linf", "steps": 40}
    resumed = resume("checkpoint_v2.npz", lambda file: embed(graph, 6, checkpoint=file, **options))
    for result in (Embedding.load(STORED / "embedding_v2.npz"), resumed):
        assert result.distance("a", list("bdf")).tolist() == [1, 3, 5]


def lattice(features=True):
    """The graph of the files in tests/data/0.2.0 and 0.3.0."""
    nodes = torch.arange(36).view(6, 6)
    ends = [nodes[:-1], nodes[:, :-1]], [nodes[1:], nodes[:, 1:]]
    index = torch.stack([torch.cat([part.flatten() for part in end]) for end in ends])
    x = torch.cartesian_prod(*[torch.arange(6)] * 2).float() if features else None
    return Data(x, index, num_nodes=36)


@pytest.mark.parametrize("file", sorted(STORED.glob("0.3.0/embedding_*")), ids=lambda f: f.stem)
def test_embeddings_of_0_3_0_answer_as_they_did(file, tmp_path):
    name, data = file.stem.removeprefix("embedding_"), lattice()
    then = _archive.section(dict(np.load(STORED / "0.3.0/expected.npz")), f"{name}.")
    own = {"encoder": torch.nn.Linear(2, 2)} if "own" in name else {}
    Embedding.load(file, **own).save(tmp_path / "again")
    new, edges = data.x[:5] + 0.3, torch.tensor([[36, 36], [0, 1]])
    enlarged = Data(torch.cat([data.x, new[:1]]), torch.cat([data.edge_index, edges], 1))
    for result in (Embedding.load(saved, **own) for saved in (file, tmp_path / "again")):
        found = {"z": result.z, "neighbors": result.neighbors(7, 3)}
        found |= {"transform": result.transform(new)} if "transform" in then else {}
        assert_close({k: v.numpy() for k, v in found.items()}, {k: then[k] for k in found})
        assert_close(result.extend(enlarged)[-1].numpy(), then["extend"], atol=0.02, rtol=0)


def test_a_table_of_0_3_0():
    kept = torch.arange(36) < 33
    table = Geodesics.load(STORED / "0.3.0/table.npz", lattice(), node_mask=kept)
    assert torch.equal(
        table.distance, Geodesics(lattice(), edge_length="walk", k=5, node_mask=kept).distance
    )


@pytest.mark.parametrize(
    ("name", "features", "options"),
    [
        ("0.2.0/checkpoint_encoder", True, {"method": "encoder", "steps": 40}),
        ("0.3.0/checkpoint_layout", True, {"steps": 60}),
        ("0.3.0/checkpoint_linf", True, {"dim": 4, "metric": "linf", "steps": 60}),
        ("0.3.0/checkpoint_cosine_edges", False, {"dim": 4, "metric": "cosine"}),
        ("0.3.0/checkpoint_cosine", True, {"dim": 4, "metric": "cosine"}),
        ("0.3.0/checkpoint_own_encoder", True, {"encoder": torch.nn.Linear(2, 2), "steps": 40}),
    ],
)
def test_checkpoints_of_embed_resume(name, features, options, resume):
    result = resume(
        f"{name}.npz", lambda file: embed(lattice(features), checkpoint=file, **options)
    )
    assert result.quality["recall"] > 0.6


def test_a_checkpoint_of_fit_resumes(tmp_path):
    stored = STORED / "0.3.0/checkpoint_fit.npz"
    (tmp_path / "run").write_bytes(stored.read_bytes())
    model = GGAE(torch.nn.Linear(2, 2), torch.nn.Linear(2, 2), GeometryPreservingLoss(lattice()))
    history = fit(model, lattice(), steps=40, checkpoint=tmp_path / "run")
    then = _archive.read(stored, "checkpoint")[0]["notes"]["history"]["loss"]
    assert (len(history), history[:10]) == (40, then)


def test_an_encoders_checkpoint_of_0_2_0_names_the_method_that_resumes_it():
    with pytest.raises(ValueError, match="needs method='encoder'"):
        embed(lattice(), steps=40, checkpoint=STORED / "0.2.0/checkpoint_encoder.npz")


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
