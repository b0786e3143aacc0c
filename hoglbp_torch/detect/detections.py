"""A detector's result."""

from typing import Any

from PIL import Image
from torch import Tensor

from hoglbp_torch.core.text import counted_noun
from hoglbp_torch.pictures import drawing
from hoglbp_torch.task.result import Objects


class Detections(Objects):
    """A detector's result, with the tensors `boxes`, `scores` and `labels`, best first.

    `track` adds `ids`, and `classify` adds `label_scores`.
    """

    def as_json(self) -> dict[str, Any]:
        boxes = self["boxes"].double().round(decimals=2).tolist()
        return {key: each.tolist() for key, each in self.items()} | {
            "boxes": boxes,
            "labels": self.names,
        }

    def as_table(self) -> tuple[str, list[list[str]]]:
        found = self["boxes"].round().int().tolist(), self["scores"].tolist(), self.names
        rows = [[str(b), f"{score:.3f}", str(name)] for b, score, name in zip(*found, strict=True)]
        table = [["Box", "Score", "Class"], *rows] if rows else []
        return f"{counted_noun(len(rows), 'object')} found", table

    def as_text(self) -> str:
        several = len(self.classes) > 1
        found = (
            f"{number}{f'{name} ' * several}{corners} ({score})"
            for number, (corners, score, name) in zip(
                self.id_tags, self.as_table()[1][1:], strict=True
            )
        )
        return ", ".join(found) or "nothing found"

    def draw_on(self, picture: Image.Image) -> Image.Image:
        scores = self.get("label_scores", self["scores"]).tolist()
        tags = [
            f"{number}{drawing.shortened(str(name), 20)} {score:.2f}"
            for number, name, score in zip(self.id_tags, self.names, scores, strict=True)
        ]
        numbers = (self["ids"] - 1).tolist() if "ids" in self else self.labels
        drawing.draw_boxes(
            picture, self["boxes"].tolist(), tags, [*map(drawing.class_colour, numbers)]
        )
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
