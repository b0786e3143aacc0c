"""A detector's result."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from PIL import Image
from torch import Tensor

from hoglbp_torch.core.text import counted_noun
from hoglbp_torch.data.convert import to_pil
from hoglbp_torch.pictures import drawing
from hoglbp_torch.task.result import Objects


class Detections(Objects):
    """A detector's result, with the tensors `boxes`, `scores` and `labels`, best first.

    Attributes:
        classes: the model's classes, into which `labels` are indices.
    """

    classes: Sequence[Any] = ()

    @property
    def names(self) -> list[Any]:
        """The class of each box."""
        return [self.classes[label] for label in self["labels"].tolist()]

    @property
    def counts(self) -> dict[Any, int]:
        """How many boxes there are of each class that has any."""
        found = Counter(self.names)
        return {name: found[name] for name in self.classes if name in found}

    def as_json(self) -> dict[str, Any]:
        boxes = self["boxes"].double().round(decimals=2).tolist()
        return {"boxes": boxes, "scores": self["scores"].tolist(), "labels": self.names}

    def as_table(self) -> tuple[str, list[list[str]]]:
        found = self["boxes"].round().int().tolist(), self["scores"].tolist(), self.names
        rows = [[str(b), f"{score:.3f}", str(name)] for b, score, name in zip(*found, strict=True)]
        table = [["Box", "Score", "Class"], *rows] if rows else []
        return f"{counted_noun(len(rows), 'object')} found", table

    def as_text(self) -> str:
        several = len(self.classes) > 1
        rows = self.as_table()[1][1:]
        found = (f"{f'{name} ' * several}{corners} ({score})" for corners, score, name in rows)
        return ", ".join(found) or "nothing found"

    def draw(self, image: Tensor) -> Image.Image:
        """Each class has a colour. With several classes, a legend under the picture counts them."""
        picture, several = to_pil(image), len(self.classes) > 1
        pairs = zip(self.names, self["scores"].tolist(), strict=True)
        tags = [f"{drawing.shortened(str(name), 20)} {score:.2f}" for name, score in pairs]
        colours = [drawing.class_colour(label) for label in self["labels"].tolist()]
        drawing.draw_boxes(picture, self["boxes"].tolist(), tags, colours)
        if not several or not tags:
            return picture
        legend = {
            f"{name}: {count}": drawing.class_colour(self.classes.index(name))
            for name, count in self.counts.items()
        }
        return drawing.with_legend(picture, legend)
