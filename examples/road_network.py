"""Draws a map of a road network from the lengths of its links alone, and where it bends.

It reads a *_net.tntp file of Transportation Networks for Research
(github.com/bstabler/TransportationNetworks), such as ChicagoRegional_net.tntp.
"""

import argparse

import numpy as np
import torch
from matplotlib import pyplot
from torch_geometric.data import Data

from pyg_ggae import embed, plot

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("links")
parser.add_argument("--out", default="roads.png")
args = parser.parse_args()

links = np.loadtxt(
    args.links, comments=("<", "~"), usecols=(0, 1, 3), ndmin=2, encoding="utf-8-sig"
)
if not len(links):
    parser.error(f"{args.links} lists no links. Give a network's *_net.tntp file.")
edge_index = torch.tensor(links[:, :2].T).long() - 1
data = Data(
    edge_index=edge_index,
    edge_length=torch.tensor(links[:, 2]),
    num_nodes=int(edge_index.max()) + 1,
)

result = embed(data, dim=2)  # no features, so the coordinates are free; z is in the links' unit
print(result)
figure, axes = pyplot.subplots(2, 2, figsize=(11, 9), layout="constrained")
result.plot(ax=axes[0, 0])
plot.local_metric(result.z, data, ax=axes[0, 1])
plot.distances(result.z, data, ax=axes[1, 0])
plot.worst_pairs(result.z, data, ax=axes[1, 1])
figure.savefig(args.out, dpi=90)
print(f"Saved {args.out}")
