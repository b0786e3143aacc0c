"""Pictures of what the feature layers see."""

import math

import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from hoglbp_torch.data.images import to_pil
from hoglbp_torch.features.fhog import FHOG
from hoglbp_torch.features.gradients import Sobel
from hoglbp_torch.features.hog import HOG
from hoglbp_torch.features.joined import Joined
from hoglbp_torch.features.lbp import LBP, PooledLBP, lbp_codes
from hoglbp_torch.features.steerable import Steerable


def magnitude_picture(image: Tensor) -> Image.Image:
    """The gradient magnitudes themselves, from 0 to 255."""
    return Image.fromarray(Sobel(backend="torch")(image[None])[0, 2].to(torch.uint8).cpu().numpy())


def hog_picture(image: Tensor, layer: HOG) -> Image.Image:
    """Strokes for each cell, enlarged if the image is a small one."""
    side = min(layer.convention.cell)
    if not layer.convention.is_plain:  # strokes stand for the default HOG's bins
        layer = HOG(side, block=1)
    return strokes(layer.cells(image[None])[0].cpu(), side * _zoom(image))


def strokes(cells: Tensor, side: int) -> Image.Image:
    """Draw rows x columns x bins unsigned histograms, `side` pixels to a cell.

    Each bin is a stroke along the edge that it stands for, which is across its gradient.
    """
    rows, columns, bins = cells.shape
    x = torch.arange(side) - (side - 1) / 2
    y = -x[:, None]
    angles = (torch.arange(bins) * math.pi / bins)[:, None, None]
    off_line = (x * angles.cos() + y * angles.sin()).abs()
    in_circle = (side / 2 - x.hypot(y)).clamp(0, 1)
    glyphs = (1.2 - off_line).clamp(0, 1) * in_circle  # bins x side x side, with soft edges
    # Scaling by the 99th percentile, not the maximum, keeps one strong edge from dimming others.
    values = cells.clamp(min=0)
    high = values.flatten().kthvalue(math.ceil(0.99 * values.numel())).values
    values = (values / (high or values.max() or 1)).clamp(max=1)
    canvas = torch.zeros(rows, side, columns, side)
    for strength, glyph in zip(values.unbind(2), glyphs, strict=True):
        torch.maximum(canvas, strength[:, None, :, None] * glyph[:, None], out=canvas)
    levels = canvas.view(rows * side, columns * side) ** 0.7 * 255  # this brightens weak strokes
    return Image.fromarray(levels.byte().numpy())


def feature_pictures(image: Tensor, features: Joined) -> dict[str, Image.Image]:
    """An image, its gradient magnitude, and what each of the layers sees, all at one size."""
    magnitude = magnitude_picture(image)
    brightest = max(magnitude.tobytes()) or 1
    pictures = {
        "image": to_pil(image),
        "gradient magnitude": magnitude.point(lambda level: level * 255 // brightest),
    }
    for layer in features.modules():
        if isinstance(layer, HOG):
            pictures["HOG"] = hog_picture(image, layer)
        elif isinstance(layer, FHOG):
            pictures["HOG"] = hog_picture(image, HOG(min(layer.cell, *image.shape[1:]), block=1))
        elif isinstance(layer, LBP | PooledLBP):
            pictures["LBP"] = Image.fromarray(lbp_codes(image[None])[0].cpu().numpy())
        elif isinstance(layer, Steerable):
            energy = layer.maps(image[None])[0].square().amax(dim=0).sqrt()
            levels = energy / (energy.max() + 1e-6) * 255
            pictures["filter response"] = to_pil(levels.byte()[None])
    size = image.shape[2] * _zoom(image), image.shape[1] * _zoom(image)
    return {name: each.resize(size, Image.Resampling.NEAREST) for name, each in pictures.items()}


def heat_picture(image: Tensor, heat: NDArray) -> Image.Image:
    """The image in dim grey, lit up by an H x W map of values from 0 to 1."""
    picture = to_pil(image).convert("L").point(lambda level: level // 2).convert("RGB")
    picture.paste("#ffaa00", mask=Image.fromarray((heat**0.5 * 255).astype("uint8")))
    return picture


def _zoom(image: Tensor) -> int:
    """A small image is enlarged, so that its cells have room for their strokes."""
    return 3 if max(image.shape[1:]) <= 320 else 1
