"""Unrolls the Swiss roll with DistributedDataParallel.

torchrun --nproc-per-node 2 examples/distributed.py
"""

import argparse
import os
from itertools import count, islice

import torch
from torch import distributed, nn
from torch.utils.data import DistributedSampler

from pyg_ggae import GeodesicLoader, GeometryPreservingLoss, metrics
from pyg_ggae.datasets import SwissRoll

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=1500)
args = parser.parse_args()

device = torch.device("cpu")
if torch.cuda.device_count() >= int(os.environ["LOCAL_WORLD_SIZE"]):
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    torch.cuda.set_device(device)
distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
torch.manual_seed(distributed.get_rank())

data = SwissRoll(10_000)[0]
mean, spread = data.x.mean(0), data.x.std(0)
data.x = (data.x - mean) / spread

# The ranks share the searches, and those on one host share one copy of the table.
geometry = GeometryPreservingLoss(data, distributed=True)
sampler = DistributedSampler(range(data.num_nodes))  # an equal share of the anchors for each rank
loader = GeodesicLoader(data, geometry.geodesics, batch_size=128, sampler=sampler)

layers = [layer for size in (3, 128, 128) for layer in (nn.Linear(size, 128), nn.GELU())]
mlp = nn.Sequential(*layers, nn.Linear(128, 2)).to(device)
model = nn.parallel.DistributedDataParallel(mlp)
optimizer = torch.optim.Adam(model.parameters())
schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, total_steps=args.steps)


def batches():
    for epoch in count():
        sampler.set_epoch(epoch)
        yield from loader


for batch in islice(batches(), args.steps):
    optimizer.zero_grad()
    geometry(model(batch.x.to(device)), batch).backward()
    optimizer.step()
    schedule.step()

if distributed.get_rank() == 0:
    unseen = SwissRoll(1000, split="test")
    z = mlp.cpu()((unseen.x - mean) / spread)
    for name, value in metrics.evaluate(z, unseen.distances()).items():
        print(f"{name}: {value:.6g}")
distributed.destroy_process_group()
