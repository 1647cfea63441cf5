"""Draws a map of a road network from the lengths of its links alone.

It reads a *_net.tntp file of Transportation Networks for Research
(github.com/bstabler/TransportationNetworks), such as ChicagoRegional_net.tntp.
"""

import argparse

import numpy as np
import torch
from torch_geometric.data import Data

from pyg_ggae import embed, metrics

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("links")
parser.add_argument("--out", default="roads.png")
args = parser.parse_args()

links = np.loadtxt(args.links, comments=("<", "~"), usecols=(0, 1, 3), encoding="utf-8-sig")
edge_index = torch.tensor(links[:, :2].T).long() - 1
data = Data(
    edge_index=edge_index,
    edge_length=torch.tensor(links[:, 2]),
    num_nodes=int(edge_index.max()) + 1,
)

result = embed(data, dim=2)  # no features, so the coordinates are free; z is in the links' unit
print(f"spearman: {metrics.evaluate(result.z, data)['spearman']:.3f}")
print(f"recall: {metrics.recall(result.z, data):.3f}")
result.plot().figure.savefig(args.out, dpi=150)
print(f"Saved {args.out}")
