"""A model of one or two features, drawn over its training rows."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import StrMethodFormatter

from torchmedieval.inference.trained import TrainedModel
from torchmedieval.reports.plots import COLOURS, GREY, LINES, MARKERS, new_axes, plain


def fitted(trained: TrainedModel, x: np.ndarray, y: np.ndarray, n_words: float) -> Axes:
    """The sigmoid of one feature, or the boundary of two, over the data."""
    names, classes = trained.featuriser.names, trained.classes
    positive = trained.target.positive
    heading = f"P({positive})" if positive else "probability"
    axes = new_axes(names[0], names[1] if len(names) == 2 else heading)
    axes.set_position((0.15, 0.15, 0.82, 0.75 - 0.05 * ((len(classes) - 1) // 3)))
    grids = [grid_over(axes, side, values) for side, values in zip("xy", x.T, strict=False)]
    points = np.stack(np.meshgrid(*grids), axis=-1).reshape(-1, len(names))
    scores = trained.score_features(points, np.full(len(points), n_words))
    if len(names) == 1:
        for c in range(1 if positive else 0, len(classes)):
            axes.plot(grids[0], scores.probabilities[:, c], LINES[(c - 1) % 4], color=COLOURS[c])
        if positive:
            axes.axhline(trained.threshold, color=GREY, linestyle=":")
        x = np.column_stack([x, y if positive else -0.06 * (1 + y)])
    elif positive:
        chances = scores.probabilities[:, 1].reshape(len(grids[1]), -1)
        shades = LinearSegmentedColormap.from_list("", ["#9cc8e1", "white", "#efc09c"])
        axes.contourf(*grids, chances, np.linspace(0, 1, 11), cmap=shades)
        if chances.min() < trained.threshold < chances.max():
            axes.contour(*grids, chances, [trained.threshold], colors="black", linewidths=1.2)
    else:
        winners, levels = (
            trained.decide(scores).reshape(len(grids[1]), -1),
            np.arange(len(classes) + 1),
        )
        axes.contourf(*grids, winners, levels - 0.5, colors=COLOURS, alpha=0.15)
    for c in np.unique(y):
        places, repeats = np.unique(x[y == c], axis=0, return_counts=True)
        style: Any = {"marker": MARKERS[c], "facecolor": "none", "edgecolor": COLOURS[c]}
        axes.scatter(
            places[:, 0], places[:, 1], 24 * np.sqrt(repeats), label=plain(classes[c]), **style
        )
    axes.legend(frameon=False, fontsize=9, ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1))
    return axes


def grid_over(axes: Axes, side: str, values: np.ndarray) -> np.ndarray:
    """Counts have long tails, and get a logarithmic axis."""
    axis: Any = getattr(axes, f"{side}axis")
    if values.min() >= 0 and values.max() > 10 * (np.median(values) + 2):
        axes.set(**{f"{side}scale": "symlog"})
        axis.set_major_formatter(StrMethodFormatter("{x:g}"))
    scale = axis.get_transform()
    low, high = scale.transform(np.array([values.min(), values.max()]))
    margin = 0.08 * (high - low) or 1
    return scale.inverted().transform(np.linspace(low - margin, high + margin, 120))
