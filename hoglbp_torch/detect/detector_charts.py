"""A detector's curves, and pictures of its worst mistakes."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from PIL import Image, ImageColor

from hoglbp_torch.core import boxes as box
from hoglbp_torch.core.text import printable
from hoglbp_torch.data.boxed import Boxed
from hoglbp_torch.data.convert import to_pil
from hoglbp_torch.data.images import read_image
from hoglbp_torch.detect.tally import Case, Tally
from hoglbp_torch.pictures import drawing
from hoglbp_torch.pictures.charts import new_chart, rendered

_MOST_DRAWN, _MOST_NAMED, _CARD = 24, 16, 160


def evaluation_plots(
    tallies: list[Tally], samples: Sequence[Boxed], threshold: float
) -> dict[str, Image.Image]:
    drawn = {"precision-recall": _precision_recall(tallies), "miss-rate": _miss_rate(tallies)}
    alarms = [case for each in tallies for case in each.false_alarms(threshold)]
    misses = [case for each in tallies for case in each.misses(threshold)]
    worst = {
        "false-alarms": sorted(alarms, key=lambda case: -case.score),
        "misses": sorted(misses, key=lambda case: case.score),
    }
    for name, cases in worst.items():
        if cases:
            drawn[name] = drawing.sheet(
                [_card(samples[case.image], case) for case in cases[:_MOST_DRAWN]]
            )
    return drawn


def _precision_recall(tallies: list[Tally]) -> Image.Image:
    mean = np.mean([each.curve.average_precision() for each in tallies if each.objects])
    axes = new_chart("recall", "precision", f"Average precision {mean:.3f}", size=(7, 4.5))
    for each, style in _styled(tallies):
        curve = each.curve
        axes.plot(np.append(0, curve.recall), np.append(1, curve.precision), **style)
    axes.set(xlim=(0, 1.02), ylim=(0, 1.02))
    return _finished(axes, tallies)


def _miss_rate(tallies: list[Tally]) -> Image.Image:
    mean = np.mean([each.curve.log_average_miss_rate() for each in tallies if each.objects])
    axes = new_chart(
        "false alarms per image", "miss rate", f"Log-average miss rate {mean:.1%}", (7, 4.5)
    )
    rates = np.logspace(-3, 1, 400)
    for each, style in _styled(tallies):
        axes.loglog(rates, each.curve.miss_rates(rates).clip(0.01), clip_on=False, **style)
    axes.axvspan(0.01, 1, color=drawing.ACCENT, alpha=0.06)  # the range that is averaged
    axes.set(xlim=(rates[0], rates[-1]), ylim=(0.01, 1))
    axes.xaxis.set_major_formatter("{x:g}")
    ticks = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1]
    axes.set_yticks(ticks, [f"{tick:.0%}" for tick in ticks])
    return _finished(axes, tallies)


def _styled(tallies: list[Tally]) -> list[tuple[Tally, dict]]:
    """The classes that have boxes, each in its colour, darkened to show on white."""
    styled = []
    for number, each in enumerate(tallies):
        colour = np.divide(ImageColor.getrgb(drawing.class_colour(number)), 320)
        label = " " + drawing.shortened(printable(each.name), 20).replace("$", r"\$")
        if each.objects:
            styled.append(
                (each, {"color": colour if len(tallies) > 1 else drawing.ACCENT, "label": label})
            )
    return styled


def _finished(axes: Axes, tallies: list[Tally]) -> Image.Image:
    axes.grid(alpha=0.3)
    if 1 < len(tallies) <= _MOST_NAMED:
        axes.figure.subplots_adjust(left=0.11, right=0.75)
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize=8)
    return rendered(axes)


def _card(sample: Boxed, case: Case) -> Image.Image:
    side = 1.6 * box.sizes(case.box[None]).max()
    view = box.around(box.centres(case.box[None]), np.array([[side, side]]))[0]
    picture = to_pil(read_image(sample)).transform(
        (_CARD, _CARD),
        Image.Transform.EXTENT,
        view.tolist(),
        Image.Resampling.BILINEAR,
        fillcolor="white",
    )
    corners = (case.box - np.tile(view[:2], 2)) * _CARD / side
    drawing.draw_boxes(picture, [corners.tolist()], [""], [drawing.WRONG])
    outcome = (
        f"{drawing.shortened(case.name, 14)}, {f'{case.score:.2f}' if case.score else 'not found'}"
    )
    return drawing.captioned(picture, [drawing.shortened(sample.path.name, 22), outcome])
