"""Unrolls the Swiss roll with a hole, scores it on unseen points, and saves a picture."""

import argparse

from matplotlib import pyplot

from pyg_ggae import embed, metrics
from pyg_ggae.datasets import SwissRoll

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int)
parser.add_argument("--out", default="swiss_roll.png")
args = parser.parse_args()

data = SwissRoll(10_000)[0]
result = embed(data, dim=2, steps=args.steps)

unseen = SwissRoll(1000, split="test")
for name, value in metrics.evaluate(result.transform(unseen.x), unseen.distances()).items():
    print(f"{name:>9}: {value:.6g}")

figure = pyplot.figure(figsize=(9, 4), layout="constrained")
space = figure.add_subplot(1, 2, 1, projection="3d", elev=62, azim=-70, title="data.x")
space.scatter(*data.x.t(), c=data.chart[:, 0], s=3, linewidths=0, depthshade=False)
space.set_axis_off()
result.plot(data.chart[:, 0], ax=figure.add_subplot(1, 2, 2, title="embed(data).z"))
figure.savefig(args.out, dpi=100)
print(f"Saved {args.out}")
