"""The classifiers that score an embedding. Each chooses its setting on validation labels."""

import numpy as np
import torch
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import normalized_mutual_info_score
from sklearn.multiclass import OneVsRestClassifier
from threadpoolctl import threadpool_limits
from torch import nn
from torch.nn.functional import cross_entropy, normalize

from benchmarks.common import forever, one_cycle
from benchmarks.data import label_score

_STRENGTHS = 1, 10, 100


def linear(z, y, train, val, test):
    """Logistic regression on unit rows, centred on all but the test nodes."""
    return validated(z, y, train, val, test)[1]


@threadpool_limits.wrap(1)  # scikit-learn's and BLAS's threads get in each other's way
def validated(z, y, train, val, test):
    """The same, as the scores on the validation and on the test nodes."""
    z, found = normalize(z - z[~test].mean(0)).double().numpy(), []
    for strength in _STRENGTHS:
        fitted = LogisticRegression(C=strength, max_iter=300).fit(z[train], y[train])
        scores = torch.from_numpy(fitted.predict_proba(z))
        found.append([label_score(scores[mask], y[mask]) for mask in (val, test)])
    return max(found, key=lambda scores: scores[0])


@threadpool_limits.wrap(1)
def clusters(z, y, test):
    """The NMI on the test nodes of k-means with a centre for each class."""
    model = KMeans(int(y.max()) + 1, n_init=5, random_state=0)
    found = model.fit_predict(normalize(z - z.mean(0)).numpy())
    return normalized_mutual_info_score(y[test], found[test])


def mlp(z, y, train, test, effort):
    """256 hidden units and dropout 0.3, for 15 one-cycle epochs on standardised columns."""
    z, train = (z - z[train].mean(0)) / z[train].std(0), train.nonzero().flatten()
    model = nn.Sequential(
        nn.Linear(z.size(1), 256), nn.ReLU(), nn.Dropout(0.3), nn.Linear(256, int(y.max()) + 1)
    )
    epoch = torch.utils.data.DataLoader(train.tolist(), 512, shuffle=True, drop_last=True)
    batches = forever(epoch)

    def loss():
        batch = next(batches)
        return cross_entropy(model(z[batch]), y[batch])

    one_cycle(loss, model.parameters(), effort.steps(15) * len(epoch), 5e-3)
    with torch.no_grad():
        return label_score(model.eval()(z[test]), y[test])


@threadpool_limits.wrap(1)
def multilabel(z, y, seed):
    """Micro-F1 on a tenth of the nodes, each given as many labels as it has.

    The first seven tenths of this order served for tuning, so the seeds 0 to 2 test on the others.
    """
    order = torch.randperm(len(z), generator=torch.Generator().manual_seed(0))
    tenths = list(order.tensor_split(10))
    test, z = tenths.pop(9 - seed), normalize(z - z.mean(0)).double().numpy()

    def score(strength, train, scored):
        model = OneVsRestClassifier(LogisticRegression(C=strength, max_iter=300))
        found = model.fit(z[train], y[train].numpy()).decision_function(z[scored])
        truth = y[scored].numpy()
        chosen = np.argsort(-found).argsort() < truth.sum(1, keepdims=True)
        return 100 * float((chosen * truth).sum() / truth.sum())

    best = max((1, 3, 10), key=lambda strength: score(strength, torch.cat(tenths[1:]), tenths[0]))
    return score(best, torch.cat(tenths), test)
