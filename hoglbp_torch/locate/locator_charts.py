"""Charts of what a locator has learnt: its colour classes and its depth fit."""

import numpy as np
import torch
from PIL import Image

from hoglbp_torch.features.colour import Lab, YCbCr
from hoglbp_torch.locate.locator import Locator
from hoglbp_torch.locate.palette import in_space
from hoglbp_torch.pictures import charts, drawing

_CLASS_COLOURS = ("#c8322b", "#6b7280", "#d99a1c", "#2563c9", "#8b3fc7", "#1a7f4b")


def class_charts(model: Locator) -> dict[str, Image.Image]:
    """Sampled training pixels by class, with each component's centre and two-sigma ellipse."""
    palette = model.network
    inside = model.record.inside[:1750]
    outside = model.record.outside[:5250]
    classes = 1 + palette.densities(outside)[1:].argmax(dim=0).cpu()
    groups = [inside, *(outside[classes == number] for number in range(1, len(palette.mixtures)))]
    backgrounds = [f"background {n}" for n in range(1, palette.settings.backgrounds + 1)]
    names = ["object", *backgrounds, "background nearest the object"]

    drawn = {}
    for name, layer, labels in ("lab", Lab(), ("a", "b")), ("ycbcr", YCbCr(), ("Cb", "Cr")):
        axes = charts.new_chart(*labels, "Colour classes", size=(6.5, 5.5))
        for number, (colours, mixture) in enumerate(zip(groups, palette.components(), strict=True)):
            if not len(colours):
                continue
            ink = _CLASS_COLOURS[number % len(_CLASS_COLOURS)]
            points = in_space(layer, colours)[:, 1:]
            x, y = points.T
            axes.scatter(x, y, s=4, color=ink, alpha=0.3, linewidths=0, label=names[number])
            # The mixtures live in Lab, so each is carried over by the pixels that it explains.
            for shares in mixture.shares(palette.values(colours)).cpu().float():
                if shares.sum() > 3:
                    spread = torch.cov(points.T, aweights=shares, correction=0)
                    charts.add_ellipse(axes, shares @ points / shares.sum(), spread, ink)
        for handle in axes.legend(markerscale=3, frameon=False).legend_handles:
            assert handle
            handle.set_alpha(1)
        drawn[f"colours-{name}"] = charts.rendered(axes)
    return drawn


def depth_chart(model: Locator) -> Image.Image:
    sizes, depths = model.record.depths.T
    title = f"depth = {model.ranker.camera:.3f} / size"
    axes = charts.new_chart("size, as a share of the photo's longer side", "depth (m)", title)
    line_sizes = np.geomspace(0.9 * sizes.min(), 1.1 * sizes.max())
    axes.plot(line_sizes, np.divide(model.ranker.camera or 0, line_sizes), color=drawing.ACCENT)
    axes.scatter(sizes, depths, color=drawing.INK, s=16, zorder=3)
    return charts.rendered(axes)
