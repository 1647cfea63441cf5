"""The real graphs, each undirected and without self-loops."""

import pickle
from functools import cache

import numpy as np
import torch
from torch_geometric import datasets
from torch_geometric.data import Data
from torch_geometric.io import read_obj
from torch_geometric.transforms import FaceToEdge, LargestConnectedComponents
from torch_geometric.utils import remove_self_loops, to_undirected

from benchmarks.common import data_folder, dimacs_roads


@cache
def load(name):
    data = _read(name)
    index, length = remove_self_loops(data.edge_index, data.get("edge_length"))
    data.edge_index, data.edge_length = to_undirected(index, length, data.num_nodes, "min")
    return data


def _read(name):
    root = data_folder()
    match name:
        case "Cora" | "CiteSeer":
            return datasets.Planetoid(root / "Planetoid", name)[0]
        case "Actor":
            return datasets.Actor(root / "Actor")[0]
        case "Tolokers":
            return datasets.HeterophilousGraphDataset(root / "Heterophilous", name)[0]
        case "PubMed":
            return _pubmed(root / "PubMed-structure")
        case "Cora-largest":
            return _largest(load("Cora").edge_index)
        case "Chicago" | "Sydney":
            path = root / "roads" / f"{name.replace('Chicago', 'ChicagoRegional')}_net.tntp"
            links = torch.from_numpy(np.loadtxt(path, comments=("<", "~"), usecols=(0, 1, 3)))
            return _largest(links[:, :2].T.long() - 1, links[:, 2].float())
        case "spot":
            mesh = FaceToEdge()(read_obj(root / "meshes" / "spot.obj"))
            return _largest(mesh.edge_index, mesh.pos[mesh.edge_index].diff(dim=0)[0].norm(dim=1))
        case "NY":
            return dimacs_roads(name)


def _largest(index, length=None):
    data = Data(edge_index=index, edge_length=length, num_nodes=int(index.max()) + 1)
    return LargestConnectedComponents()(data)


class _ArraysOnly(pickle.Unpickler):
    """Planetoid's files are pickles. This builds arrays and dicts from them, and runs no more."""

    def find_class(self, module, name):
        arrays = module.split(".")[0] == "numpy" and name in ("_reconstruct", "ndarray", "dtype")
        if arrays or (module, name) in (("collections", "defaultdict"), ("__builtin__", "list")):
            return super().find_class(module, name)
        raise pickle.UnpicklingError(f"{module}.{name} has no place in a Planetoid file.")


def _pubmed(folder):
    """Planetoid's PubMed with its public split, from the files that hold no features."""

    def read(part):
        with (folder / f"ind.pubmed.{part}").open("rb") as file:
            return _ArraysOnly(file, encoding="latin1").load()

    test = torch.from_numpy(np.loadtxt(folder / "ind.pubmed.test.index", np.int64))
    y = torch.from_numpy(np.vstack([read("ally"), read("ty")]).argmax(1))
    y[test] = y[test.sort().values]
    edges = [(node, other) for node, others in read("graph").items() for other in others]
    node = torch.arange(len(y))
    masks = {"train_mask": node < 60, "val_mask": (node >= 60) & (node < 560)}
    masks["test_mask"] = torch.isin(node, test)
    return Data(edge_index=torch.tensor(edges).T, y=y, num_nodes=len(y), **masks)


def masks(data, seed):
    """Training, validation and test nodes. Where there are several public splits, the seed's."""
    found = data.train_mask, data.val_mask, data.test_mask
    return [mask if mask.dim() == 1 else mask[:, seed % mask.size(1)] for mask in found]


def label_score(logits, y):
    """Accuracy in %, or ROC AUC for two classes, as Tolokers asks."""
    from sklearn.metrics import roc_auc_score

    if not logits.isfinite().all():
        raise FloatingPointError("The model diverged.")
    if logits.size(1) == 2:
        return 100 * roc_auc_score(y, logits[:, 1] - logits[:, 0])
    return 100 * float((logits.argmax(1) == y).float().mean())
