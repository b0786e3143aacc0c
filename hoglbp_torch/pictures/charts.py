"""Charts as pictures. Matplotlib's object interface is used, so no global state is touched."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from hoglbp_torch.core.text import printable
from hoglbp_torch.pictures.drawing import ACCENT, RIGHT

if TYPE_CHECKING:  # Matplotlib is slow to import, so it is loaded only when a chart is drawn
    from matplotlib.axes import Axes


def new_chart(
    x_label: str, y_label: str, title: str = "", size: tuple[float, float] = (6, 4)
) -> Axes:
    from matplotlib.figure import Figure

    axes = Figure(figsize=size, dpi=100).add_subplot(xlabel=x_label, ylabel=y_label)
    axes.set_title(title, parse_math=False)
    axes.figure.subplots_adjust(left=0.14, right=0.96, bottom=0.14, top=0.91)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def rendered(axes: Axes) -> Image.Image:
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    canvas = FigureCanvasAgg(axes.figure.figure)
    canvas.draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")


def learning_curve(curves: Mapping[str, Sequence[float]], step: str) -> Image.Image:
    """One or two curves, by name. `step` names the x axis."""
    axes = new_chart(step, " and ".join(curves))
    for (name, values), colour in zip(curves.items(), (ACCENT, RIGHT), strict=False):
        marker = "." if len(values) < 30 else ""
        axes.plot(range(1, len(values) + 1), values, color=colour, marker=marker, label=name)
    if len(curves) > 1:
        axes.legend(frameon=False)
    axes.locator_params(axis="x", integer=True)
    return rendered(axes)


def reliability_chart(scores: Sequence[float], accuracies: Sequence[float]) -> Image.Image:
    """For some sets of answers, the share that are right against their mean score."""
    axes = new_chart("mean score", "share right", size=(5, 4.5))
    axes.plot([0, 1], [0, 1], "--", color="grey", linewidth=1, label="calibrated")
    axes.plot(scores, accuracies, "o-", color=ACCENT, label="held-out answers")
    axes.legend(frameon=False, loc="lower right")
    return rendered(axes)


def add_ellipse(axes: Axes, centre: ArrayLike, covariance: ArrayLike, colour: str) -> None:
    """Mark a Gaussian's centre, and outline it at two standard deviations."""
    variances, directions = np.linalg.eigh(np.asarray(covariance))
    angles = np.linspace(0, 2 * np.pi, 60)
    dx, dy = directions * 2 * variances.clip(0) ** 0.5 @ [np.cos(angles), np.sin(angles)]
    x, y = np.asarray(centre)
    axes.plot(x + dx, y + dy, color=colour, linewidth=1)
    axes.plot(x, y, "o", color=colour, markeredgecolor="black", markersize=5)


def confusion_chart(counts: NDArray, truths: Sequence[str], verdicts: Sequence[str]) -> Image.Image:
    """Rows are true classes, and each cell is shaded by its share of the row."""
    side = min(4 + len(truths) / 7, 14)  # inches
    axes = new_chart("verdict", "true class", size=(side + 1, side))
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    if len(truths) <= 60:  # more names and counts could not be read
        is_small = len(truths) <= 5
        style: dict[str, Any] = {"parse_math": False, "fontsize": 10 if is_small else 8}
        for axis, names in (axes.xaxis, verdicts), (axes.yaxis, truths):
            axis.set_ticks(range(len(names)), [printable(name)[:20] for name in names], **style)
        axes.tick_params(axis="x", labelrotation=0 if len(truths) < 4 else 90)
        for (row, column), count in np.ndenumerate(counts):
            if count or is_small:
                colour = "white" if shares[row, column] > 0.5 else "black"
                axes.text(column, row, str(count), color=colour, ha="center", va="center", **style)
    axes.figure.figure.set_layout_engine("tight")  # this makes room for long names
    return rendered(axes)
