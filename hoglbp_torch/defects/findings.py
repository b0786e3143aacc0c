"""A defect finder's result."""

from copy import copy
from typing import Any, Self, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor
from torch.nn import functional

from hoglbp_torch.data.images import to_pil
from hoglbp_torch.data.parts import GOOD
from hoglbp_torch.pictures import drawing
from hoglbp_torch.task.result import Objects, Result

Distance = TypeVar("Distance", float, Tensor)

DEFECT = "defect"
AT_THE_LIMIT = 0.5  # the score of a distance of 1

_CORE = 0.6  # a box holds the places that reach this share of its region's largest distance
# The heat map's red, green, blue and opacity at some scores.
_HEAT = {
    0.40: (255, 230, 60, 0),
    0.50: (255, 200, 30, 120),
    0.58: (255, 60, 20, 140),
    0.75: (200, 0, 120, 150),
}


def as_score(distance: Distance) -> Distance:
    """From 0 to 1. Unlike a sigmoid, it keeps very large distances apart."""
    return distance / (1 + distance)


class Findings(Result):
    """A defect finder's result, with the keys `label`, `score`, `boxes`, `box_scores` and `map`.

    The label is "good" or "defect". The score runs from 0 to 1, and is 0.5 at the model's own
    threshold. `boxes` is a K x 4 tensor of the defects, worst first. `map` is an H x W tensor with
    each pixel's score.
    """

    distances: Tensor  # the network's coarse map

    @classmethod
    def of(cls, distances: Tensor, size: tuple[int, int], threshold: float) -> Self:
        """The result for an image of this height and width."""
        result = cls(label=GOOD, score=as_score(float(distances.max())))
        result.distances, result.size = distances, size
        result = result.above(threshold)
        result["map"] = result.scores_at(size)
        return result

    @property
    def verdict(self) -> tuple[str, float]:
        return self["label"], self["score"]

    @property
    def objects(self) -> Objects:
        objects = Objects(boxes=self["boxes"], scores=self["box_scores"])
        objects.classes = [DEFECT]
        objects.source, objects.size, objects.frame = self.source, self.size, self.frame
        return objects

    def above(self, threshold: float) -> Self:
        is_defect = self["score"] >= threshold
        regions = _regions(self.distances, threshold) if is_defect else np.empty((0, 5))
        height, width = self.size
        result = copy(self)
        result["label"] = DEFECT if is_defect else GOOD
        result["boxes"] = torch.from_numpy(regions[:, :4] * [width, height, width, height]).float()
        result["box_scores"] = torch.from_numpy(regions[:, 4]).float()
        return result

    def compact(self) -> Self:
        result = copy(self)
        result.pop("map", None)
        return result

    def scores_at(self, size: tuple[int, int]) -> Tensor:
        """The map at any height and width."""
        scores = as_score(self.distances)[None, None]
        return functional.interpolate(scores, size, mode="bilinear")[0, 0]

    def as_json(self) -> dict[str, Any]:
        boxes = self["boxes"].double().round(decimals=2).tolist()
        label, score = self.verdict
        return {
            "label": label,
            "score": score,
            "boxes": boxes,
            "box_scores": self["box_scores"].tolist(),
        }

    def as_text(self) -> str:
        headline, rows = self.as_table()
        if not rows:
            return headline
        return f"{headline} at {', '.join(corners for corners, _ in rows[1:])}"

    def as_table(self) -> tuple[str, list[list[str]]]:
        boxes = zip(self["boxes"].round().int().tolist(), self["box_scores"].tolist(), strict=True)
        rows = [[str(corners), f"{score:.3f}"] for corners, score in boxes]
        return f"{self['label']} ({self['score']:.3f})", [["Box", "Score"], *rows] if rows else []

    def draw(self, image: Tensor) -> Image.Image:
        colour = drawing.RIGHT if self["label"] == GOOD else drawing.WRONG
        return drawing.captioned(self.marked(to_pil(image)), [self.as_table()[0]], colour)

    def draw_on(self, picture: Image.Image) -> Image.Image:
        return drawing.with_banner(self.marked(picture), self.as_table()[0])

    def marked(self, picture: Image.Image) -> Image.Image:
        """Lay the heat map and the boxes over the picture, in place. It may have any size."""
        scores = as_score(self.distances).numpy()
        channels = [
            np.interp(scores, list(_HEAT), ramp) for ramp in np.transpose([*_HEAT.values()])
        ]
        heat = Image.fromarray(np.dstack(channels).astype(np.uint8))
        heat = heat.resize(picture.size, Image.Resampling.BILINEAR)
        picture.paste(heat, mask=heat)
        boxes = (self["boxes"] * picture.width / self.size[1]).tolist()
        drawing.draw_boxes(picture, boxes, [f"{each:.2f}" for each in self["box_scores"].tolist()])
        return picture


def heat_legend() -> dict[str, str]:
    """Some scores, each with its colour in the heat map."""
    return {f"{score:.2f}": f"rgb{rgba[:3]}" for score, rgba in _HEAT.items() if rgba[3]}


def _regions(distances: Tensor, threshold: float) -> NDArray:
    """K x 5, worst first: each region's box, in shares of the image's sides, and its score."""
    from scipy import ndimage  # it is slow to import, and a good part does not need it

    values = distances.double().numpy()
    rows, columns = values.shape
    labels, _ = ndimage.label(values / (1 + values) >= threshold, np.ones((3, 3)))
    regions = []
    for number, (down, across) in enumerate(ndimage.find_objects(labels), start=1):
        own = np.where(labels[down, across] == number, values[down, across], 0)
        y, x = np.nonzero(own >= _CORE * own.max())  # a glaring defect also stirs its surroundings
        x, y = x + across.start, y + down.start
        corners = x.min() / columns, y.min() / rows, (x.max() + 1) / columns, (y.max() + 1) / rows
        regions.append([*corners, as_score(float(own.max()))])
    return np.array(sorted(regions, key=lambda region: -region[4]))
