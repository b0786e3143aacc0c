"""Charts as pictures. Matplotlib's object interface is used, so no global state is touched."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from hoglbp_torch.core.text import printable
from hoglbp_torch.pictures.drawing import ACCENT, RIGHT


def new_chart(x_label: str, y_label: str, title: str = "", size: tuple = (6, 4)) -> Axes:
    axes = Figure(figsize=size, dpi=100).add_subplot(xlabel=x_label, ylabel=y_label)
    axes.set_title(title, parse_math=False)
    axes.figure.subplots_adjust(left=0.14, right=0.96, bottom=0.14, top=0.91)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def rendered(axes: Axes) -> Image.Image:
    assert isinstance(axes.figure, Figure)
    canvas = FigureCanvasAgg(axes.figure)
    canvas.draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")


def learning_curve(curves: Mapping[str, Sequence[float]], step: str) -> Image.Image:
    axes = new_chart(step, " and ".join(curves))
    for (name, values), colour in zip(curves.items(), (ACCENT, RIGHT), strict=False):
        marker = "." * (len(values) < 30)
        axes.plot(range(1, len(values) + 1), values, color=colour, marker=marker, label=name)
    if len(curves) > 1:
        axes.legend(frameon=False)
    axes.locator_params(axis="x", integer=True)
    return rendered(axes)


def add_ellipse(axes: Axes, centre: ArrayLike, covariance: ArrayLike, colour: str) -> None:
    """A Gaussian's centre, and its outline at two standard deviations."""
    variances, directions = np.linalg.eigh(np.asarray(covariance))
    angles = np.linspace(0, 2 * np.pi, 60)
    outline = directions * 2 * variances.clip(0) ** 0.5 @ [np.cos(angles), np.sin(angles)]
    axes.plot(*(outline.T + np.asarray(centre)).T, color=colour, linewidth=1)
    axes.plot(*np.asarray(centre), "o", color=colour, markeredgecolor="black", markersize=5)


def confusion_chart(counts: NDArray, truths: Sequence[str], verdicts: Sequence[str]) -> Image.Image:
    """Rows are true classes, and each cell is shaded by its share of the row."""
    side = min(4 + len(truths) / 7, 14)
    axes = new_chart("verdict", "true class", size=(side + 1, side))
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    if len(truths) <= 60:
        few = len(truths) <= 5
        style: dict = {"parse_math": False, "fontsize": 10 if few else 8}
        for axis, names in (axes.xaxis, verdicts), (axes.yaxis, truths):
            axis.set_ticks(range(len(names)), [printable(name)[:20] for name in names], **style)
        axes.tick_params(axis="x", labelrotation=0 if len(truths) < 4 else 90)
        for row, column in np.argwhere(counts >= (not few)):
            colour = "white" if shares[row, column] > 0.5 else "black"
            count = str(counts[row, column])
            axes.text(column, row, count, color=colour, ha="center", va="center", **style)
    assert isinstance(axes.figure, Figure)
    axes.figure.set_layout_engine("tight")
    return rendered(axes)
