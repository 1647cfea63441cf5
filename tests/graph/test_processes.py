"""Two real gloo processes on loopback. This file is also the script that they run."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from support import assert_same_table, messy_graph, path, plane
from torch import distributed

from pyg_ggae import GeodesicLoader, Geodesics, GeometryPreservingLoss, metrics

TESTS = Path(__file__).parents[1]


def torchrun(task):
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    command += ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0"]
    command += ["--local-addr", "127.0.0.1", __file__, task]
    env = {**os.environ, "PYTHONPATH": str(TESTS), "CUDA_VISIBLE_DEVICES": ""}
    env["GLOO_SOCKET_IFNAME"] = "lo" if sys.platform == "linux" else "lo0"
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_ranks_build_the_single_process_table():
    assert torchrun("tables").count("checked") == 2


def test_the_example_unrolls_the_roll_with_identical_weights():
    assert float(torchrun("example").split("knn: ")[1].split()[0]) > 0.97


def test_two_ranks_train_alike_under_lightning():
    assert torchrun("lightning").count("checked") == 2


def test_needs_a_process_group():
    with pytest.raises(RuntimeError, match="torchrun"):
        Geodesics(path(5), distributed=True)


def tables():
    from pyg_ggae.graph.table import nearest

    distributed.init_process_group("gloo")
    new_group = distributed.new_group
    # Under NCCL with a device_id, a group of only some ranks would hang.
    distributed.new_group = lambda *, backend: new_group(backend=backend)
    rank, search, searched = distributed.get_rank(), nearest.search, []
    nearest.search = lambda *args: searched.append(len(args[1])) or search(*args)
    for hosts in (1, 2):
        os.environ["GROUP_RANK"] = str(rank % hosts)
        for data, options in [(messy_graph(1), {"k": None, "radius": 1}), (plane(20_000), {})]:
            expected = Geodesics(data, **options)
            searched.clear()
            table = Geodesics(data, distributed=True, **options)
            assert_same_table(table, expected)
        assert sum(searched) == 10_000

        distributed.barrier()
        if rank == 0:
            table.distance[0, 0] = table.coordinates[0, 0] = -1
        distributed.barrier()
        shared = rank == 0 or hosts == 1
        assert (table.distance[0, 0] == -1) == (table.coordinates[0, 0] == -1) == shared
    with pytest.raises(ValueError, match="different graphs"):
        Geodesics(plane(seed=rank), distributed=True)
    distributed.destroy_process_group()
    print("checked")


def example():
    finish, distributed.destroy_process_group = distributed.destroy_process_group, lambda: None
    del sys.argv[1:]
    names = runpy.run_path(str(TESTS.parent / "examples" / "distributed.py"))
    weights = torch.nn.utils.parameters_to_vector(names["mlp"].parameters()).detach()
    anchors = torch.cat([batch.input_id for batch in names["loader"]])
    both = [None, None]
    distributed.all_gather_object(both, (weights, anchors))
    assert torch.equal(both[0][0], both[1][0])
    assert torch.equal(torch.stack([both[0][1], both[1][1]]).unique(), torch.arange(10_000))
    finish()


def with_lightning():
    import lightning

    class Model(lightning.LightningModule):
        def setup(self, stage):
            self.encoder = torch.nn.Linear(2, 2)
            self.geometry = GeometryPreservingLoss(data, distributed=True)

        def train_dataloader(self):
            # Lightning rebuilds it, with a DistributedSampler.
            return GeodesicLoader(data, self.geometry.geodesics, batch_size=20, num_neighbors=[2])

        def training_step(self, batch):
            assert batch.num_nodes > batch.num_geometry_nodes > batch.batch_size == 20
            assert self.trainer.num_training_batches == 10
            return self.geometry(self.encoder(batch.x), batch)

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters(), 0.05)

    data, model = plane(400), Model()
    options = {"accelerator": "cpu", "devices": 2, "strategy": "ddp", "barebones": True}
    lightning.Trainer(max_steps=100, **options).fit(model)
    both = [None, None]
    distributed.all_gather_object(both, model.encoder.weight.detach())
    assert torch.equal(*both)
    assert metrics.recall(model.encoder(data.x), data) > 0.85
    print("checked")


if __name__ == "__main__":
    {"tables": tables, "example": example, "lightning": with_lightning}[sys.argv[1]]()
