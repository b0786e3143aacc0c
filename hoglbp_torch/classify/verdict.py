"""A classifier's result."""

from typing import Any

from PIL import Image
from torch import Tensor

from hoglbp_torch.data.images import to_pil
from hoglbp_torch.data.names import Label
from hoglbp_torch.pictures import drawing
from hoglbp_torch.task.result import Result

BORDERLINE, UNKNOWN = "borderline", "unknown"


class Verdict(Result):
    """A classifier's result, with the keys `label`, `score` and `outputs`.

    With a positive class the score is that class's. Otherwise it is the best class's, and
    `matches` lists the best five with theirs; below a threshold, the label is "unknown".
    `outputs` is a tensor of all the learner's scores.
    """

    positive: Label | None = None
    negative: Label | None = None

    @property
    def verdict(self) -> tuple[Label, float]:
        return self["label"], self["score"]

    def as_json(self) -> dict[str, Any]:
        return {key: value for key, value in self.items() if key != "outputs"}

    def as_text(self) -> str:
        best = self.get("matches", [self])[:3]
        listed = ", ".join(f"{match['label']} ({match['score']:.3f})" for match in best)
        if best[0]["label"] == self["label"]:
            return listed
        return f"{self['label']}; nearest: {listed}"

    def as_table(self) -> tuple[str, list[list[str]]]:
        """The headline has the score of the class that it names, so a sure "no" reads as sure."""
        if "matches" in self:
            scores = {match["label"]: match["score"] for match in self["matches"]}
        else:
            scores = {self.positive: self["score"], self.negative: 1 - self["score"]}
        ranked = sorted(scores, key=lambda name: -scores[name])

        label = self["label"]
        score = scores.get(label, scores[ranked[0]])
        share = "over 99.9%" if score > 0.999 else f"{score:.1%}"
        detail = share if label in scores else f"nearest: {ranked[0]}, {share}"
        rows = [[str(name), f"{scores[name]:.3f}"] for name in ranked]
        return f"{label} ({detail})", [["Class", "Output"], *rows]

    def draw(self, image: Tensor) -> Image.Image:
        return drawing.captioned(to_pil(image), [self.as_table()[0]])

    def draw_on(self, picture: Image.Image) -> Image.Image:
        return drawing.with_banner(picture, self.as_table()[0])
