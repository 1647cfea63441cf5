"""From a table of ratings to each user's ten likeliest next items, in another CSV file."""

import argparse

import pandas as pd

from pyg_ggae import from_edge_list, predict_links

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("ratings", help="a CSV file with the columns user, item and rating")
parser.add_argument("--out", default="recommendations.csv")
args = parser.parse_args()

table = pd.read_csv(args.ratings, sep=None, engine="python", index_col=False)
table = table.rename(columns=lambda name: name.strip().lower())[["user", "item", "rating"]]
ratings = table.rename(columns={"rating": "weight"})  # a higher weight is a stronger tie
graph = from_edge_list(ratings, source="user", target="item", bipartite=True)

links = predict_links(graph, edge_length="walk")
print(links)
best = links.to_frame(10).query("source_type == 'user'")
best = best.rename(columns={"source": "user", "target": "item"})
best[["user", "item", "score"]].to_csv(args.out, index=False)
