"""A colour locator's result."""

from typing import Any

from PIL import Image

from hoglbp_torch.core.text import counted_noun
from hoglbp_torch.pictures import drawing
from hoglbp_torch.task.result import Objects


class Located(Objects):
    """A locator's result, with the tensors `boxes`, `scores`, `centroids`, `depths` and `outlines`.

    Depths are in the unit of the training distances, and NaN if there were none. An outline is 16
    points of x and y around the object, nearly its convex hull.
    """

    has_depths = True

    @property
    def figures(self) -> list[str]:
        if not self.has_depths:
            return super().figures
        return [f"{depth:.1f} m" for depth in self["depths"].tolist()]

    @property
    def centroids(self) -> list[list[float]]:
        return self["centroids"].tolist()

    def as_json(self) -> dict[str, Any]:
        lists: dict[str, Any] = {}
        for key, values in self.items():
            if values.is_floating_point():
                values = values.double().round(decimals=4)
            lists[key] = values.tolist()
        lists.pop("outlines", None)  # label files have them
        if "labels" in self:
            lists["labels"] = self.names
        if not self.has_depths:
            lists["depths"] = None
        return lists | self.counts_as_json()

    def as_table(self) -> tuple[str, list[list[str]]]:
        columns = {
            "Box": [str(corners) for corners in self["boxes"].round().int().tolist()],
            "Score": [f"{score:.3f}" for score in self.shown_scores],
            "Centroid": [f"({x:.0f}, {y:.0f})" for x, y in self.centroids],
        }
        if self.has_depths:
            columns["Distance"] = [f"{depth:.2f} m" for depth in self["depths"].tolist()]
        rows = [list(row) for row in zip(*columns.values(), strict=True)]
        return f"{counted_noun(len(rows), 'object')} found", [list(columns), *rows] if rows else []

    def as_text(self) -> str:
        _, table = self.as_table()
        found = []
        for prefix, (corners, score, *rest) in zip(self._prefixes(), table[1:], strict=True):
            found.append(f"{prefix}{corners} ({score}), centroid {', '.join(rest)}")
        return "; ".join(found) or "nothing found"

    def draw_on(self, picture: Image.Image, letters: int = 55) -> Image.Image:
        """Add each box, centroid and distance. `letters` would fit along the longer side."""
        parts = zip(self._prefixes(), self.figures, strict=True)
        tags = [prefix + figure for prefix, figure in parts]
        boxes = self["boxes"].tolist()
        drawing.draw_boxes(picture, boxes, tags, letters=letters)
        for (left, _, right, _), (x, y) in zip(boxes, self.centroids, strict=True):
            drawing.draw_cross(picture, x, y, radius=(right - left) / 8)
        return picture

    def _prefixes(self) -> list[str]:
        """Each object's id, if it is tracked, and its name, if a classifier has named it."""
        if "labels" not in self:
            return self.id_tags
        return [f"{tag}{name} " for tag, name in zip(self.id_tags, self.names, strict=True)]
