"""What a model says about one image."""

from typing import Any

from PIL import Image
from torch import Tensor


class Result(dict[str, Any]):
    """A plain dictionary, as torchvision's detectors return, that can also show itself.

    Attributes:
        source: the image's path, if `predict` read it from a file.
    """

    source: str | None = None

    def as_json(self) -> dict[str, Any]:
        """As `hoglbp predict --json` prints it."""
        raise NotImplementedError

    def as_text(self) -> str:
        """As `hoglbp predict` prints it."""
        raise NotImplementedError

    def as_table(self) -> tuple[str, list[list[str]]]:
        """A headline, and rows of details under their header."""
        raise NotImplementedError

    def draw(self, image: Tensor) -> Image.Image:
        """A copy of its uint8 C x H x W image, with the result drawn on."""
        raise NotImplementedError


class Objects(Result):
    """A result in which every tensor has a row for each object, best first."""

    def above(self, threshold: float) -> "Objects":
        kept = self["scores"] >= threshold
        return self._like({key: values[kept] for key, values in self.items()})

    def scaled(self, zoom: float) -> "Objects":
        """For a copy of the image that is `zoom` times as large."""
        places = {key: self[key] * zoom for key in ("boxes", "centroids") if key in self}
        return self._like(self | places)

    def _like(self, values: dict[str, Any]) -> "Objects":
        result = type(self)(values)
        vars(result).update(vars(self))
        return result
