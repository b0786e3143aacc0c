"""A detector's curves, and pictures of its worst mistakes."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from PIL import Image, ImageColor

from hoglbp_torch.core import boxes as box
from hoglbp_torch.core.text import printable
from hoglbp_torch.data.dataset import Boxed
from hoglbp_torch.data.images import read_image, to_pil
from hoglbp_torch.data.pixel_range import Scale
from hoglbp_torch.detect.detections import LONGEST_NAME
from hoglbp_torch.detect.matching import Case, ClassMatches
from hoglbp_torch.pictures import drawing
from hoglbp_torch.pictures.charts import new_chart, rendered
from hoglbp_torch.task.ranking import Curve

_MOST_CARDS = 24
_MOST_IN_LEGEND = 16
_CHART_SIZE = 7, 4.5  # inches
_CARD_SIDE = 160  # pixels


def evaluation_plots(
    by_class: list[ClassMatches], samples: Sequence[Boxed], threshold: float, scale: Scale
) -> dict[str, Image.Image]:
    plots = {"precision-recall": _precision_recall(by_class), "miss-rate": _miss_rate(by_class)}
    alarms = [case for each in by_class for case in each.false_alarms(threshold)]
    misses = [case for each in by_class for case in each.misses(threshold)]
    worst = {
        "false-alarms": sorted(alarms, key=lambda case: -case.score),
        "misses": sorted(misses, key=lambda case: case.score),
    }
    for name, cases in worst.items():
        if cases:
            cards = [_card(samples[case.image], case, scale) for case in cases[:_MOST_CARDS]]
            plots[name] = drawing.sheet(cards)
    return plots


def _precision_recall(by_class: list[ClassMatches]) -> Image.Image:
    mean = np.mean([each.curve.average_precision() for each in by_class if each.objects])
    axes = new_chart("recall", "precision", f"Average precision {mean:.3f}", _CHART_SIZE)
    for curve, style in _styled_curves(by_class):
        axes.plot(np.append(0, curve.recall), np.append(1, curve.precision), **style)
    axes.set(xlim=(0, 1.02), ylim=(0, 1.02))
    return _finished(axes, len(by_class))


def _miss_rate(by_class: list[ClassMatches]) -> Image.Image:
    mean = np.mean([each.curve.log_average_miss_rate() for each in by_class if each.objects])
    title = f"Log-average miss rate {mean:.1%}"
    axes = new_chart("false alarms per image", "miss rate", title, _CHART_SIZE)
    rates = np.logspace(-3, 1, 400)
    for curve, style in _styled_curves(by_class):
        axes.loglog(rates, curve.miss_rates(rates).clip(0.01), clip_on=False, **style)
    axes.axvspan(0.01, 1, color=drawing.ACCENT, alpha=0.06)  # the range that is averaged
    axes.set(xlim=(rates[0], rates[-1]), ylim=(0.01, 1))
    axes.xaxis.set_major_formatter("{x:g}")
    ticks = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1]
    axes.set_yticks(ticks, [f"{tick:.0%}" for tick in ticks])
    return _finished(axes, len(by_class))


def _styled_curves(by_class: list[ClassMatches]) -> Iterator[tuple[Curve, dict[str, Any]]]:
    """The curve of each class that has true boxes, with its colour and its label."""
    for number, each in enumerate(by_class):
        if each.objects:
            darkened = np.divide(ImageColor.getrgb(drawing.class_colour(number)), 320)
            colour = darkened if len(by_class) > 1 else drawing.ACCENT
            # Matplotlib would read $ as mathematics, and would hide a label that starts with _.
            name = drawing.shortened(printable(each.name), LONGEST_NAME).replace("$", r"\$")
            yield each.curve, {"color": colour, "label": f" {name}"}


def _finished(axes: Axes, classes: int) -> Image.Image:
    axes.grid(alpha=0.3)
    if 1 < classes <= _MOST_IN_LEGEND:
        axes.figure.subplots_adjust(left=0.11, right=0.75)
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize=8)
    return rendered(axes)


def _card(sample: Boxed, case: Case, scale: Scale) -> Image.Image:
    """A mistake with its surroundings, and a caption."""
    side = 1.6 * box.sizes(case.box[None]).max()  # of the square that the card shows
    [view] = box.around(box.centres(case.box[None]), np.array([[side, side]]))
    framing = (_CARD_SIDE, _CARD_SIDE), Image.Transform.EXTENT, view.tolist()
    picture = to_pil(read_image(sample, scale))
    picture = picture.transform(*framing, Image.Resampling.BILINEAR, fillcolor="white")
    corners = (case.box - np.tile(view[:2], 2)) * _CARD_SIDE / side
    drawing.draw_boxes(picture, [corners.tolist()], [""], [drawing.WRONG])
    score = f"{case.score:.2f}" if case.score else "not found"
    outcome = f"{drawing.shortened(case.name, 14)}, {score}"
    return drawing.captioned(picture, [drawing.shortened(sample.path.name, 22), outcome])
