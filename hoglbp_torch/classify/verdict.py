"""A classifier's result."""

from typing import Any

from PIL import Image
from torch import Tensor

from hoglbp_torch.data.convert import to_pil
from hoglbp_torch.pictures import drawing
from hoglbp_torch.task.result import Result

BORDERLINE, UNKNOWN = "borderline", "unknown"


class Verdict(Result):
    """A classifier's result, with the keys `label`, `score` and `outputs`.

    With a positive class the score is that class's. Otherwise it is the best class's, and
    `matches` lists the best five with theirs; below a threshold, the label is "unknown".
    `outputs` is a tensor of all the learner's scores.
    """

    positive: Any = None

    def as_json(self) -> dict[str, Any]:
        return {key: value for key, value in self.items() if key != "outputs"}

    def as_text(self) -> str:
        best = self.get("matches", [self])[:3]
        listed = ", ".join(f"{match['label']} ({match['score']:.3f})" for match in best)
        return (
            listed if best[0]["label"] == self["label"] else f"{self['label']}; nearest: {listed}"
        )

    def as_table(self) -> tuple[str, list[list[str]]]:
        best = self.get("matches", [{"label": self.positive, "score": self["score"]}])
        rows = [[str(match["label"]), f"{match['score']:.3f}"] for match in best]
        return f"{self['label']} ({self['score']:.3f})", [["Class", "Output"], *rows]

    def draw(self, image: Tensor) -> Image.Image:
        return drawing.captioned(to_pil(image), [self.as_table()[0]])
