"""Grids of latent spaces, and the predicted robot images."""

import numpy as np
from matplotlib import pyplot

from benchmarks.paper.study import CONTEXT, HORIZON


def latent_grid(path, panels, columns=6):
    """Draws ``(title, z, test data)`` panels, each to scale."""
    rows = -(-len(panels) // columns)
    figure = pyplot.figure(figsize=(2.1 * columns, 2.2 * rows), layout="constrained")
    for place, (title, z, data) in enumerate(panels, 1):
        z = np.asarray(z, float)
        ax = figure.add_subplot(rows, columns, place, projection="3d" if z.shape[1] == 3 else None)
        if "chart" in data and z.shape[1] == data.chart.size(1):
            z = _turned_towards(z, data.chart.numpy())
        elif z.shape[1] == 3 and "chart" not in data:
            z = z @ np.linalg.svd(z - z.mean(0), full_matrices=False)[2].T
        _draw(ax, z, data)
        ax.set_title(title, fontsize=9, parse_math=False)
        if z.shape[1] == 3:
            ax.set_box_aspect(np.ptp(z, axis=0) + 0.01 * np.ptp(z), zoom=1.4)
            ax.view_init(elev=6 if "chart" in data else 60)
        else:
            ax.set_aspect("equal", adjustable="datalim")
        ax.set_axis_off()
    save(figure, path)


def _turned_towards(z, chart):
    """The rotation or reflection of ``z`` that is easiest to compare with the true map."""
    left, _, right = np.linalg.svd((z - z.mean(0)).T @ (chart - chart.mean(0)))
    turned = z @ left @ right
    return turned[:, [1, 2, 0]] if z.shape[1] == 3 else turned  # a square's size points up


def _draw(ax, z, data):
    dots = {"s": 4, "linewidths": 0}
    if "chart" in data:
        ax.scatter(*z.T, c=data.chart[:, 0], **dots)
    elif "frame" in data:
        ax.scatter(*z.T, c="0.8", **dots)
        for sequence in range(min(4, int(data.sequence.max()) + 1)):
            loop = z[data.sequence == sequence]
            ax.plot(*np.vstack([loop, loop[:1]]).T, ".-", markersize=3, linewidth=0.7)
    else:
        ax.scatter(*z.T, c=data.y, cmap="coolwarm", **dots)


def predictions(path, results, test):
    """For the first test arc: each method's predicted codes, and four of its predicted frames."""
    future = slice(CONTEXT, CONTEXT + HORIZON)
    truth = {"z": test.chart, "future": test.chart[future], "frames": 255 * test.x[future][::3, 0]}
    panels = {"truth": truth, **results}
    size = (1.3 * len(panels), 6.8)
    figure, axes = pyplot.subplots(5, len(panels), figsize=size, layout="constrained")
    for (name, result), (top, *below) in zip(panels.items(), axes.T, strict=True):
        z = np.asarray(result["z"])
        top.scatter(*z.T, c="0.85", s=2, linewidths=0)
        top.plot(*z[: future.stop].T, color="tab:red", linewidth=1)
        top.scatter(*np.asarray(result["future"]).T, c="black", s=4, zorder=3)
        top.set_title(name, fontsize=8, parse_math=False)
        for ax, frame in zip(below, result["frames"], strict=True):
            ax.imshow(frame, cmap="gray", vmin=0, vmax=255)
    for ax in axes.flat:
        ax.set(xticks=[], yticks=[])
    for ax, label in zip(axes[:, 0], ("codes", "t = 1", "t = 4", "t = 7", "t = 10"), strict=True):
        ax.set_ylabel(label)
    save(figure, path)


def save(figure, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=80)
    pyplot.close(figure)
