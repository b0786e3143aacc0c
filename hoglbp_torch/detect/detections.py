"""A detector's result."""

from typing import Any

from PIL import Image
from torch import Tensor

from hoglbp_torch.core.text import counted_noun
from hoglbp_torch.pictures import drawing
from hoglbp_torch.task.result import Objects

LONGEST_NAME = 20  # characters of a class's name in a picture


class Detections(Objects):
    """A detector's result, with the tensors `boxes`, `scores` and `labels`, best first.

    `track` adds `ids`, and `classify` adds `label_scores`.
    """

    def as_json(self) -> dict[str, Any]:
        values = {key: tensor.tolist() for key, tensor in self.items()}
        boxes = self["boxes"].double().round(decimals=2).tolist()
        return values | {"boxes": boxes, "labels": self.names} | self.counts_as_json()

    def _rows(self) -> list[list[str]]:
        """Each object's box, score and class, as text."""
        boxes = self["boxes"].round().int().tolist()
        objects = zip(boxes, self.shown_scores, self.names, strict=True)
        return [[str(corners), f"{score:.3f}", str(name)] for corners, score, name in objects]

    def as_table(self) -> tuple[str, list[list[str]]]:
        rows = self._rows()
        table = [["Box", "Score", "Class"], *rows] if rows else []
        return f"{counted_noun(len(rows), 'object')} found", table

    def as_text(self) -> str:
        phrases = []
        for id_tag, (corners, score, name) in zip(self.id_tags, self._rows(), strict=True):
            class_tag = f"{name} " if len(self.classes) > 1 else ""
            phrases.append(f"{id_tag}{class_tag}{corners} ({score})")
        return ", ".join(phrases) or "nothing found"

    def draw_on(self, picture: Image.Image) -> Image.Image:
        tags = [
            f"{id_tag}{drawing.shortened(str(name), LONGEST_NAME)} {score:.2f}"
            for id_tag, name, score in zip(self.id_tags, self.names, self.shown_scores, strict=True)
        ]
        numbers = (self["ids"] - 1).tolist() if "ids" in self else self.labels
        colours = [drawing.class_colour(number) for number in numbers]
        drawing.draw_boxes(picture, self["boxes"].tolist(), tags, colours)
        return picture

    def draw(self, image: Tensor) -> Image.Image:
        """Each class has a colour. With several classes, a legend under the picture counts them."""
        picture = super().draw(image)
        if len(self.classes) == 1 or not self.counts or "ids" in self:
            return picture
        legend = {
            f"{name}: {count}": drawing.class_colour(self.classes.index(name))
            for name, count in self.counts.items()
        }
        return drawing.with_legend(picture, legend)
