"""Charts as pictures. Matplotlib's object interface is used, so no global state is touched."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from hoglbp_torch.ranking import Curve
from hoglbp_torch.report.drawing import ACCENT
from hoglbp_torch.report.tables import printable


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


def learning_curve(values: Sequence[float], name: str, step: str) -> Image.Image:
    axes = new_chart(step, name)
    axes.plot(range(1, len(values) + 1), values, color=ACCENT, marker="." * (len(values) < 30))
    axes.locator_params(axis="x", integer=True)
    return rendered(axes)


def precision_recall_chart(curve: Curve) -> Image.Image:
    axes = new_chart("recall", "precision", f"Average precision {curve.average_precision():.3f}")
    axes.plot(curve.recall, curve.precision, color=ACCENT, marker="." * (len(curve.recall) < 30))
    axes.set(xlim=(0, 1.02), ylim=(0, 1.02))
    axes.grid(alpha=0.3)
    return rendered(axes)


def miss_rate_chart(curve: Curve) -> Image.Image:
    title = f"Log-average miss rate {curve.log_average_miss_rate():.1%}"
    axes = new_chart("false alarms per image", "miss rate", title)
    rates = np.logspace(-3, 1, 400)
    axes.loglog(rates, curve.miss_rates(rates).clip(0.01), color=ACCENT, clip_on=False)
    axes.axvspan(0.01, 1, color=ACCENT, alpha=0.06)  # the range that is averaged
    axes.set(xlim=(rates[0], rates[-1]), ylim=(0.01, 1))
    axes.xaxis.set_major_formatter("{x:g}")
    ticks = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1]
    axes.set_yticks(ticks, [f"{tick:.0%}" for tick in ticks])
    axes.grid(alpha=0.3)
    return rendered(axes)


def add_ellipse(axes: Axes, centre: ArrayLike, covariance: ArrayLike, colour: str) -> None:
    """A Gaussian's centre, and its outline at two standard deviations."""
    (variances, directions), angles = (
        np.linalg.eigh(np.asarray(covariance)),
        np.linspace(0, 2 * np.pi, 60),
    )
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
