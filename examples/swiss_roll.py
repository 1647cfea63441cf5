"""Trains a GGAE to unroll the Swiss roll, scores it on unseen points, and saves a picture."""

import argparse
from itertools import chain, islice, repeat

import torch
from matplotlib import pyplot
from torch import nn

from pyg_ggae import GGAE, GeodesicLoader, GeometryPreservingLoss, metrics, plot
from pyg_ggae.datasets import SwissRoll

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=2500)
parser.add_argument("--out", default="swiss_roll.png")
args = parser.parse_args()


def mlp(inputs, outputs):
    hidden = [part for size in (inputs, 128, 128) for part in (nn.Linear(size, 128), nn.GELU())]
    return nn.Sequential(*hidden, nn.Linear(128, outputs))


torch.manual_seed(0)
data, unseen = SwissRoll(10_000)[0], SwissRoll(1000, split="test")
mean, spread = data.x.mean(0), data.x.std(0)
x = (data.x - mean) / spread

geometry = GeometryPreservingLoss(data)
model = GGAE(mlp(3, 2), mlp(2, 3), geometry, alpha=3)
loader = GeodesicLoader(data, geometry.geodesics, batch_size=256, drop_last=True)
optimizer = torch.optim.Adam(model.parameters())
rate = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, total_steps=args.steps)

for step, batch in enumerate(islice(chain.from_iterable(repeat(loader)), args.steps)):
    z = model.encode(x[batch.n_id])
    if step % 500 == 0:
        terms = geometry.terms(z.detach(), batch)
        print(f"step {step:4}", *(f"{name} {value:.4f}" for name, value in terms.items()), sep="  ")
    optimizer.zero_grad()
    model.loss(z, x[batch.n_id], batch).backward()
    optimizer.step()
    rate.step()

with torch.no_grad():
    z, unseen_z = model.encode(x), model.encode((unseen.x - mean) / spread)
for name, value in metrics.evaluate(unseen_z, unseen.distances()).items():
    print(f"{name:>9}: {value:.6g}")

figure = pyplot.figure(figsize=(9, 4), layout="constrained")
space = figure.add_subplot(1, 2, 1, projection="3d", elev=62, azim=-70, title="data.x")
space.scatter(*data.x.t(), c=data.chart[:, 0], s=3, linewidths=0, depthshade=False)
space.set_axis_off()
flat = figure.add_subplot(1, 2, 2, title="GGAE's embedding, in the graph's units")
plot.embedding(geometry.scale(z) * z, data.edge_index, color=data.chart[:, 0], ax=flat)
figure.savefig(args.out, dpi=100)
print(f"Saved {args.out}")
