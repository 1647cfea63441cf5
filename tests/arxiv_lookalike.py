"""A generated graph with the file layout of ogbn-arxiv, and made-up labels."""

from pathlib import Path

import numpy as np

from benchmarks.common import power_law_graph


def write_arxiv_lookalike(root, num_nodes, num_edges):
    random = np.random.default_rng(0)
    label = np.arange(num_nodes) % 40
    ids = random.permutation(num_nodes)
    splits = np.split(ids, (num_nodes * np.array([0.537, 0.713])).astype(int))
    tables = {
        "raw/edge": power_law_graph(num_nodes, num_edges).edge_index.t().numpy(),
        "raw/num-node-list": [num_nodes],
        "raw/num-edge-list": [num_edges],
        "raw/node-feat": random.normal(size=(40, 128))[label]
        + random.normal(size=(num_nodes, 128)),
        "raw/node-label": label,
        "raw/node_year": np.full(num_nodes, 2000),
        **{f"split/time/{k}": v for k, v in zip(("train", "valid", "test"), splits, strict=True)},
    }
    folder = Path(root) / "ogbn_arxiv"
    for name, table in tables.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        form = "%.1f" if name == "raw/node-feat" else "%d"
        np.savetxt(folder / f"{name}.csv.gz", table, form, ",")
    (folder / "RELEASE_v1.txt").write_text("A generated stand-in for ogbn-arxiv.\n")
