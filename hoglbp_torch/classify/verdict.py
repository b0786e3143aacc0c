"""A classifier's result."""

from typing import Any

from PIL import Image
from torch import Tensor

from hoglbp_torch.data.images import to_pil
from hoglbp_torch.data.names import Label
from hoglbp_torch.pictures import drawing
from hoglbp_torch.task.result import Result

BORDERLINE, UNKNOWN = "borderline", "unknown"
UNLIKE = "unlike the training images"


class Verdict(Result):
    """A classifier's result, with the keys `label`, `score`, `unlike` and `outputs`.

    With a positive class the score is that class's. Otherwise it is the best class's, and
    `matches` lists the best five with theirs; below a threshold, the label is "unknown".
    `unlike` is true for an image that is unlike the training images, which `auto` calls "unknown"
    too. `outputs` is a tensor of all the learner's scores.

    Attributes:
        has_probabilities: true if the scores are probabilities, and false if they only rank.
    """

    positive: Label | None = None
    negative: Label | None = None
    has_probabilities = False

    @property
    def verdict(self) -> tuple[Label, float]:
        return self["label"], self["score"]

    @property
    def is_unlike(self) -> bool:
        """A model from before format 5 cannot tell, and so never says so."""
        return self.get("unlike", False)

    @property
    def ranking(self) -> list[tuple[Any, float]]:
        """The best few classes with their scores, best first."""
        if "matches" in self:
            return [(match["label"], match["score"]) for match in self["matches"]]
        both = [(self.positive, self["score"]), (self.negative, 1 - self["score"])]
        return both if self["score"] >= 0.5 else both[::-1]

    @property
    def caption(self) -> list[str]:
        """The answer in a line or two. It has the named class's score, so a sure "no" is sure."""
        label, scores = self["label"], dict(self.ranking)
        best, best_score = self.ranking[0]
        if self.is_unlike:  # any score would claim too much
            return [str(label), UNLIKE]
        if label in scores and (label != UNKNOWN or label == best):
            return [f"{label} ({self._in_words(scores[label])})"]
        return [f"{label} (nearest: {best}, {self._in_words(best_score)})"]

    def _in_words(self, score: float) -> str:
        if not self.has_probabilities:
            return f"score {score:.3f}"
        return "over 99.9%" if score > 0.999 else f"{score:.1%}"

    def as_json(self) -> dict[str, Any]:
        return {key: value for key, value in self.items() if key != "outputs"}

    def as_text(self) -> str:
        best = self.get("matches", [self])[:3]
        listed = ", ".join(f"{match['label']} ({match['score']:.3f})" for match in best)
        if not self.is_unlike:
            is_named = best[0]["label"] == self["label"]
            return listed if is_named else f"{self['label']}; nearest: {listed}"
        if self["label"] == UNKNOWN:
            return f"{UNKNOWN} ({UNLIKE}); nearest: {self.ranking[0][0]}"
        return f"{listed}; {UNLIKE}"

    def as_table(self) -> tuple[str, list[list[str]]]:
        rows = [[str(name), f"{score:.3f}"] for name, score in self.ranking]
        return ": ".join(self.caption), [["Class", "Output"], *rows]

    def draw(self, image: Tensor) -> Image.Image:
        return drawing.captioned(to_pil(image), self.caption)

    def draw_on(self, picture: Image.Image) -> Image.Image:
        return drawing.with_banner(picture, self.as_table()[0])
