"""The real graphs, each undirected and without self-loops."""

import re
from functools import cache

import numpy as np
import torch
from scipy.io import loadmat
from torch_geometric import datasets
from torch_geometric.data import Data
from torch_geometric.io import read_obj
from torch_geometric.transforms import FaceToEdge, LargestConnectedComponents
from torch_geometric.utils import (
    from_scipy_sparse_matrix,
    index_to_mask,
    remove_self_loops,
    to_undirected,
)

from benchmarks.common import data_folder, dimacs_roads
from pyg_ggae import Geodesics


@cache
def load(name):
    data = _read(name)
    index, length = remove_self_loops(data.edge_index, data.get("edge_length"))
    data.edge_index, data.edge_length = to_undirected(index, length, data.num_nodes, "min")
    return data


@cache
def table(name):
    return Geodesics(load(name))


def _read(name):
    root = data_folder()
    match name:
        case "Cora" | "CiteSeer" | "PubMed":
            return offline(datasets.Planetoid)(root / "Planetoid", name)[0]
        case "Photo" | "Computers":
            return offline(datasets.Amazon)(root / "Amazon", name)[0]
        case "CS":
            return offline(datasets.Coauthor)(root / "Coauthor", name)[0]
        case "Actor":
            return offline(datasets.Actor)(root / "Actor")[0]
        case "Wisconsin":
            return offline(datasets.WebKB)(root / "WebKB", name)[0]
        case "squirrel":
            file = np.load(root / "Heterophilous" / "squirrel_filtered.npz")
            x, y, edges = (
                torch.from_numpy(file[key]) for key in ("node_features", "node_labels", "edges")
            )
            splits = {
                f"{key}_mask": torch.from_numpy(file[f"{key}_masks"].T)
                for key in ("train", "val", "test")
            }
            return Data(x.float(), edges.T.long(), y=y.long(), **splits)
        case "Tolokers" | "minesweeper":
            return offline(datasets.HeterophilousGraphDataset)(root / "Heterophilous", name)[0]
        case "arxiv":
            file = np.load(root / "ogbn-arxiv" / "graph.npz")
            part = {key: torch.from_numpy(file[key]).long() for key in file}
            size = len(part["y"])
            splits = {f"{key}_mask": index_to_mask(part[key], size) for key in ("train", "test")}
            return Data(None, part["edge_index"], y=part["y"].flatten(), num_nodes=size, **splits)
        case "BlogCatalog":
            file = loadmat(root / "BlogCatalog" / "blogcatalog.mat")
            index, y = from_scipy_sparse_matrix(file["network"])[0], file["group"].toarray()
            return Data(None, index, y=torch.from_numpy(y).long(), num_nodes=len(y))
        case "WordNet":
            return _wordnet(root / "WordNet")
        case "Jinan":
            edges = torch.from_numpy(np.loadtxt(root / "Jinan" / "W_Jinan.edges", delimiter=","))
            return _largest(edges[:, :2].T.long() - 1, edges[:, 2].float())
        case "Luxembourg":
            file = np.load(root / "Luxembourg" / "luxembourg.npz")
            return _largest(
                torch.from_numpy(file["edge_index"]).long(), torch.from_numpy(file["length"])
            )
        case "PhDs" | "power" | "Facebook":
            file = {"PhDs": "PHD.edgelist", "power": "inf-power.edges"}.get(
                name, "facebook.edgelist"
            )
            edges = np.loadtxt(root / "distortion" / file, np.int64, ("%", "#"), usecols=(0, 1))
            return _largest(torch.from_numpy(edges.T))
        case "Cora-largest" | "Photo-largest":
            return _largest(load(name.removesuffix("-largest")).edge_index)
        case "Chicago":
            path = root / "roads" / "ChicagoRegional_net.tntp"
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


def offline(dataset):
    """A PyG data set class that expects its raw files to be in place, and never downloads."""

    def download(self):
        raise FileNotFoundError(f"{self.raw_dir} must hold {self.raw_file_names}.")

    return type(dataset.__name__, (dataset,), {"download": download})


def _wordnet(folder):
    """WordNet's synsets, joined by all their pointers, with the SVD of their glosses' TF-IDF.

    A synset's label is its lexicographer file.
    """
    from sklearn.decomposition import TruncatedSVD
    from sklearn.feature_extraction.text import TfidfVectorizer

    ids, pointers, glosses, files = {}, [], [], []
    for part, name in zip("nvar", ("noun", "verb", "adj", "adv"), strict=True):
        for line in (folder / f"data.{name}").read_text("latin1").splitlines():
            if not line.startswith(" "):  # as the licence does
                ids[line[:8], part] = len(ids)
                files.append(int(line[9:11]))
                glosses.append(line.split("|")[1])
                found = re.findall(r" (\d{8}) ([nvar]) [0-9a-f]{4}", line.split("|")[0])
                pointers += [((line[:8], part), target) for target in found]
    index = torch.tensor([[ids[source], ids[target]] for source, target in pointers]).T
    x = TruncatedSVD(128, random_state=0).fit_transform(
        TfidfVectorizer(min_df=3).fit_transform(glosses)
    )
    return Data(x=torch.from_numpy(x / x.std()).float(), edge_index=index, y=torch.tensor(files))


def masks(data, seed):
    """Training, validation and test nodes. Where there are several public splits, the seed's.

    Where there is none, 20 and 30 nodes of each class, as in Shchur et al. (2018), and the even
    ones of the rest.
    """
    if "train_mask" not in data:
        order = torch.randperm(data.num_nodes, generator=torch.Generator().manual_seed(seed))
        counts = torch.nn.functional.one_hot(data.y[order]).cumsum(0)
        turn = counts.gather(1, data.y[order, None])[order.argsort(), 0]  # within its class
        is_even = torch.arange(data.num_nodes) % 2 == 0
        return turn <= 20, (turn > 20) & (turn <= 50), (turn > 50) & is_even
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
