"""A colour locator's result."""

from typing import Any

from PIL import Image

from hoglbp_torch.core.text import counted_noun
from hoglbp_torch.pictures import drawing
from hoglbp_torch.task.result import Objects


class Located(Objects):
    """A locator's result, with the tensors `boxes`, `scores`, `centroids` and `depths`.

    Depths are in the unit of the training distances, and NaN if there were none.
    """

    has_depths = True

    def as_json(self) -> dict[str, Any]:
        lists = {
            key: (each.double().round(decimals=4) if each.is_floating_point() else each).tolist()
            for key, each in self.items()
        }
        lists |= {"labels": self.names} if "labels" in self else {}
        return lists if self.has_depths else lists | {"depths": None}

    def as_table(self) -> tuple[str, list[list[str]]]:
        rows = [
            [str([*map(round, corners)]), f"{score:.3f}", f"({x:.0f}, {y:.0f})", f"{depth:.2f} m"]
            for corners, score, (x, y), depth in self._each()
        ]
        header, columns = ["Box", "Score", "Centroid", "Distance"], 4 if self.has_depths else 3
        table = [row[:columns] for row in (header, *rows)] if rows else []
        return f"{counted_noun(len(rows), 'object')} found", table

    def as_text(self) -> str:
        found = (
            ", ".join([f"{name}{corners} ({score})", f"centroid {centroid}", *depth])
            for name, (corners, score, centroid, *depth) in zip(
                self._prefixes(), self.as_table()[1][1:], strict=True
            )
        )
        return "; ".join(found) or "nothing found"

    def draw_on(self, picture: Image.Image, letters: int = 55) -> Image.Image:
        """Add each box, centroid and distance. The picture is `letters` letters long."""
        found = self._each()
        tags = [
            f"{depth:.1f} m" if self.has_depths else f"{score:.2f}" for _, score, _, depth in found
        ]
        tags = [prefix + tag for prefix, tag in zip(self._prefixes(), tags, strict=True)]
        drawing.draw_boxes(picture, self["boxes"].tolist(), tags, letters=letters)
        for corners, _, (x, y), _ in found:
            drawing.draw_cross(picture, x, y, radius=(corners[2] - corners[0]) / 8)
        return picture

    def _prefixes(self) -> list[str]:
        pairs = zip(self.id_tags, self.names, strict=True)
        return [number + f"{name} " * ("labels" in self) for number, name in pairs]

    def _each(self) -> list[tuple]:
        keys = "boxes", "scores", "centroids", "depths"
        return list(zip(*(self[key].tolist() for key in keys), strict=True))
