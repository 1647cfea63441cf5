"""Answers distance queries on a road network, from 64 numbers a junction.

The roads are a CSV file with the columns source, target and length, and the trips one with source
and target. Junctions may have any names.
"""

import argparse

import pandas

from pyg_ggae import embed

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("roads")
parser.add_argument("trips")
parser.add_argument("--out", default="distances.csv")
args = parser.parse_args()

options = {"sep": None, "engine": "python", "encoding": "utf-8-sig"}  # as spreadsheets save them
roads, trips = (pandas.read_csv(path, **options) for path in (args.roads, args.trips))
trips = trips.dropna(how="all").rename(columns=lambda label: label.strip().lower())
if not {"source", "target"} <= set(trips):
    parser.error(f"the first line of {args.trips} must name the columns source and target")
result = embed(roads, dim=64, metric="linf")
print(result)  # with its mean relative error

trips["distance"] = result.distance(trips["source"], trips["target"]).numpy()
trips.to_csv(args.out, index=False)
print(f"Saved {args.out}")
