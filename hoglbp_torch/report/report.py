"""How a model did on a set of images, in the forms that the screen, files and TensorBoard need."""

from collections.abc import Callable
from dataclasses import dataclass, field

from PIL import Image
from rich.console import RenderableType


@dataclass
class Report:
    figures: dict[str, float | None]  # what `evaluate --json` prints
    text: list[RenderableType]
    right: list[bool]  # for each image, whether the model made no mistake on it
    pictures: Callable[[], dict[str, Image.Image]] = dict  # drawn only when they are wanted
    ranking: list[tuple[bool, float]] = field(default_factory=list)  # truth and score, for PR
