"""Times examples/ogb_sage.py on a generated graph with the size and file layout of ogbn-arxiv.

The labels are made up, so only the times mean anything.
"""

import runpy
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.common import isolated, power_law_graph


def write_arxiv_lookalike(root, num_nodes=169_343, num_edges=1_166_243):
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


def run(root):
    sys.argv[1:] = ["ogbn-arxiv", "--root", root, "--epochs", "1", "--num-neighbors", "10", "10"]
    runpy.run_path(str(Path(__file__).parents[1] / "examples" / "ogb_sage.py"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as root:
        write_arxiv_lookalike(root)
        print(f"peak memory: {isolated(run, root)[1]:.1f} GB")
