"""Score a detector's boxes against the true ones, and draw them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from hoglbp_torch import boxes as box
from hoglbp_torch.convert import to_pil
from hoglbp_torch.data.dataset import Dataset
from hoglbp_torch.data.images import read_image
from hoglbp_torch.data.scenes import Boxed
from hoglbp_torch.models.base import Result
from hoglbp_torch.models.detector import Detector
from hoglbp_torch.ranking import FALSE_ALARM, IGNORED, Curve, match
from hoglbp_torch.report import drawing
from hoglbp_torch.report.features import strokes
from hoglbp_torch.report.report import Report
from hoglbp_torch.report.tables import line

_MOST_DRAWN = 24
_Case = tuple[float, int, NDArray]  # a score, the number of an image, and a box


def assess(model: Detector, dataset: Dataset[Boxed], results: Sequence[Result]) -> Report:
    """`results` hold every box down to a score of 0."""
    scoring, threshold = model.config.scoring, model.config.threshold
    scores, matches, right = [], [], []
    alarms: list[_Case] = []
    objects: list[_Case] = []
    for index, (sample, result) in enumerate(zip(dataset.test, results, strict=True)):
        found, values = box.as_boxes(result["boxes"]), result["scores"].cpu().numpy()
        truth, ignored = box.as_boxes(sample.boxes), box.regions(box.as_boxes(sample.ignored))
        matched = match(found, truth, ignored, scoring.iou, scoring.aspect)
        wrong = matched == FALSE_ALARM
        alarms += [(s, index, each) for s, each in zip(values[wrong], found[wrong], strict=True)]
        objects += [(values[matched == k].sum(), index, each) for k, each in enumerate(truth)]
        reported = matched[(values >= threshold) & (matched != IGNORED)]
        right.append(bool(len(reported) == len(truth) == (reported >= 0).sum()))
        scores.append(values)
        matches.append(matched)
    curve = Curve.of(scores, matches, len(objects))
    precision, miss_rate = curve.average_precision(), curve.log_average_miss_rate()
    hits, false = (
        int(sum(0 < case[0] >= threshold for case in cases)) for cases in (objects, alarms)
    )
    text = [
        line(f"Average precision: {precision:.4f} (IoU {scoring.iou:g})"),
        line(f"Log-average miss rate: {miss_rate:.1%}"),
        line(
            f"At the threshold of {threshold:.2f}: {hits:,} of {len(objects):,} objects found, "
            f"with {false:,} false alarms in {len(results):,} images"
        ),
    ]

    def pictures() -> dict[str, Image.Image]:
        from hoglbp_torch.report import plots

        drawn = {
            "precision-recall": plots.precision_recall_chart(curve),
            "miss-rate": plots.miss_rate_chart(curve),
        }
        worst = {
            "false-alarms": sorted(alarms, key=lambda case: -case[0]),
            "misses": sorted(
                (case for case in objects if case[0] < threshold), key=lambda case: case[0]
            ),
        }
        for name, cases in worst.items():
            if cases:
                drawn[name] = drawing.sheet([_card(dataset, *case) for case in cases[:_MOST_DRAWN]])
        return drawn

    figures = {
        "count": len(results),
        "average_precision": precision,
        "log_average_miss_rate": miss_rate,
    }
    ranking = [(True, case[0]) for case in objects] + [(False, case[0]) for case in alarms]
    return Report(dict(figures), list(text), right, pictures, ranking)


def _card(dataset: Dataset[Boxed], score: float, index: int, corners: NDArray) -> Image.Image:
    sample, side = dataset.test[index], 1.6 * box.sizes(corners[None]).max()
    view = box.around(box.centres(corners[None]), np.array([[side, side]]))[0]
    whole = to_pil(read_image(dataset.path(sample)))
    picture = whole.transform(
        (160, 160),
        Image.Transform.EXTENT,
        view.tolist(),
        Image.Resampling.BILINEAR,
        fillcolor="white",
    )
    drawing.draw_box(
        picture, ((corners - np.tile(view[:2], 2)) * 160 / side).tolist(), "", drawing.WRONG
    )
    caption = f"score {score:.2f}" if score else "not found"
    return drawing.captioned(picture, [drawing.shortened(Path(sample.file).name, 22), caption])


def template_picture(model: Detector) -> Image.Image:
    """The edges that count for each template, with signed and unsigned weights added up."""
    weights = model.templates.weights.cpu()
    unsigned = weights[..., :9] + weights[..., 9:18] + 2 * weights[..., 18:27]
    return drawing.sheet([strokes(each, 28) for each in unsigned])
