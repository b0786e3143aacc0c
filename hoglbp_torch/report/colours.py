"""Score a colour locator, and draw its colour classes, its depth fit and its results."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from rich.console import RenderableType
from torch import Tensor

from hoglbp_torch import boxes as box
from hoglbp_torch.convert import to_pil
from hoglbp_torch.data.dataset import Dataset
from hoglbp_torch.data.images import read_image
from hoglbp_torch.data.masks import Masked, read_mask
from hoglbp_torch.features.colour import Lab, YCbCr
from hoglbp_torch.models.base import Result
from hoglbp_torch.models.locator import Locator
from hoglbp_torch.models.locator.palette import in_space
from hoglbp_torch.models.locator.regions import true_objects
from hoglbp_torch.ranking import match
from hoglbp_torch.report import drawing
from hoglbp_torch.report.report import Report
from hoglbp_torch.report.tables import line, table

_MOST_DRAWN = 24
_CLASS_COLOURS = ("#c8322b", "#6b7280", "#d99a1c", "#2563c9", "#8b3fc7", "#1a7f4b")


def assess(model: Locator, dataset: Dataset[Masked], results: Sequence[Result]) -> Report:
    """A box is right at an IoU of 0.5. Depth error is over the objects that were found."""
    rows, right, errors = [], [], []
    objects = boxes = hits = 0
    for sample, result in zip(dataset.test, results, strict=True):
        depths = sorted(sample.distances or [])
        truth = true_objects(read_mask(Path(dataset.root, sample.mask)), len(depths) or None).boxes
        matched = match(box.as_boxes(result["boxes"]), truth, np.empty((0, 4)), 0.5)
        pairs = [
            (depths[k], found)
            for k, found in zip(matched, result["depths"].tolist(), strict=True)
            if 0 <= k < len(depths) and model.camera
        ]
        errors += [abs(found - true) for true, found in pairs]
        found = int((matched >= 0).sum())
        objects, boxes, hits = objects + len(truth), boxes + len(matched), hits + found
        right.append(found == len(truth) == len(matched))
        compared = ", ".join(f"{estimate:.2f} for {true:g}" for true, estimate in pairs)
        rows.append([sample.file, f"{found} of {len(truth)}", len(matched) - found, compared])

    precision, recall = hits / boxes if boxes else 1.0, hits / objects if objects else 1.0
    depth_error = float(np.mean(errors)) if errors else None
    shown = [row for row, ok in zip(rows, right, strict=True) if len(rows) <= 50 or not ok]
    text: list[RenderableType] = [
        table(["Photo", "Found", "False boxes", "Depth (m)"], shown),
        "",
        line(f"Recall: {recall:.1%} ({hits:,} of {objects:,} objects)"),
        line(f"Precision: {precision:.1%} ({hits:,} of {boxes:,} boxes)" if boxes else "No boxes"),
        *([line(f"Mean depth error: {depth_error:.2f} m")] if errors else []),
    ]

    def pictures() -> dict[str, Image.Image]:
        cards = []
        for index in np.argsort(right, kind="stable")[:_MOST_DRAWN]:  # mistakes first
            path = dataset.path(dataset.test[index])
            picture = drawing.fitted(draw_located(model, read_image(path), results[index], 35), 400)
            cards.append(
                drawing.captioned(
                    picture, [path.name], drawing.RIGHT if right[index] else drawing.WRONG
                )
            )
        return {"located": drawing.sheet(cards, columns=4)}

    figures = {
        "count": len(results),
        "precision": precision,
        "recall": recall,
        "depth_mae": depth_error,
    }
    return Report(figures, text, right, pictures)


def draw_located(model: Locator, image: Tensor, result: Result, letters: int = 55) -> Image.Image:
    """The photo, dimmed outside the mask, with each box, centroid and distance."""
    picture, mask = to_pil(image), Image.fromarray(model.mask(image))
    picture = Image.composite(
        picture, picture.convert("L").point(lambda level: level * 2 // 3).convert("RGB"), mask
    )
    found = (result[key].tolist() for key in ("boxes", "centroids", "depths", "scores"))
    for corners, (x, y), depth, score in zip(*found, strict=True):
        drawing.draw_box(
            picture, corners, f"{depth:.1f} m" if model.camera else f"{score:.2f}", letters=letters
        )
        drawing.draw_cross(picture, x, y, radius=(corners[2] - corners[0]) / 8)
    return picture


def class_charts(model: Locator) -> dict[str, Image.Image]:
    """Sampled training pixels by class, with each component's centre and two-sigma ellipse."""
    from hoglbp_torch.report import plots

    palette = model.palette
    inside, outside = (
        colours[:count] for colours, count in zip(palette.samples_, (1750, 5250), strict=True)
    )
    classes = 1 + palette.densities(outside)[1:].argmax(dim=0).cpu()
    groups = [inside, *(outside[classes == number] for number in range(1, len(palette.mixtures)))]
    names = [
        "object",
        *(f"background {n}" for n in range(1, palette.settings.backgrounds + 1)),
        "background nearest the object",
    ]
    charts = {}
    for name, layer, labels in ("lab", Lab(), ("a", "b")), ("ycbcr", YCbCr(), ("Cb", "Cr")):
        axes = plots.new_chart(*labels, "Colour classes", size=(6.5, 5.5))
        for number, (colours, mixture) in enumerate(zip(groups, palette.components(), strict=True)):
            if len(colours):
                ink, points = (
                    _CLASS_COLOURS[number % len(_CLASS_COLOURS)],
                    in_space(layer, colours)[:, 1:],
                )
                axes.scatter(
                    points[:, 0],
                    points[:, 1],
                    s=4,
                    color=ink,
                    alpha=0.3,
                    linewidths=0,
                    label=names[number],
                )
                # The mixtures live in Lab, so each is carried over by the pixels that it explains.
                for shares in mixture.shares(palette.values(colours)).cpu().float():
                    if shares.sum() > 3:
                        plots.add_ellipse(
                            axes,
                            shares @ points / shares.sum(),
                            torch.cov(points.T, aweights=shares, correction=0),
                            ink,
                        )
        for handle in axes.legend(markerscale=3, frameon=False).legend_handles:
            assert handle
            handle.set_alpha(1)
        charts[f"colours-{name}"] = plots.rendered(axes)
    return charts


def depth_chart(model: Locator) -> Image.Image:
    from hoglbp_torch.report import plots

    sizes, depths = model.depth_samples_.T
    title = f"depth = {model.camera:.3f} / size"
    axes = plots.new_chart("size, as a share of the photo's longer side", "depth (m)", title)
    line_sizes = np.geomspace(0.9 * sizes.min(), 1.1 * sizes.max())
    axes.plot(line_sizes, np.divide(model.camera or 0, line_sizes), color=drawing.ACCENT)
    axes.scatter(sizes, depths, color=drawing.INK, s=16, zorder=3)
    return plots.rendered(axes)
