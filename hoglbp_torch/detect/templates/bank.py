"""The templates as a detector's method: a set of them for each class."""

import math
from typing import Any, Self, cast

from PIL import Image
from torch import Tensor, nn

from hoglbp_torch.core.settings import Backend
from hoglbp_torch.data.labels import Label
from hoglbp_torch.detect.detector_config import DetectorConfig
from hoglbp_torch.detect.method import MOST_ZOOM, ROUNDING_ALLOWANCE, Method, TrainingJob
from hoglbp_torch.detect.proposals import Proposals
from hoglbp_torch.detect.pyramid import in_colours
from hoglbp_torch.detect.templates.linear_templates import Templates
from hoglbp_torch.detect.templates.mining import Miner
from hoglbp_torch.detect.templates.template_fitting import best_threshold, hold_out, set_up
from hoglbp_torch.features.warp import Mipmap
from hoglbp_torch.pictures import drawing
from hoglbp_torch.task.model import Explanation


class TemplateBank(nn.ModuleList, Method):
    """The templates of each class. Calling it gives a list of their maps of margins."""

    decoded_bytes = 500_000_000  # mining goes through the scenes again and again

    @property
    def by_class(self) -> list[Templates]:
        return cast(list[Templates], list(self))

    @classmethod
    def fit(cls, job: TrainingJob) -> Self:
        settings = job.config.template
        bank = cls()
        for name in job.classes:
            templates, scenes = set_up(str(name), job)
            learning, validation = hold_out(scenes, job.config)
            miner = Miner(templates, job)
            miner.learn(learning, settings.rounds)
            if validation:
                threshold = best_threshold(cls([templates]), validation, job)
                templates.offset = math.log(1 / threshold - 1)  # moves it to a score of 0.5
                if settings.refit:
                    miner.learn(validation, rounds=1)
            bank.append(templates)
        return bank

    @classmethod
    def from_facts(cls, config: DetectorConfig, facts: dict[str, Any], backend: Backend) -> Self:
        return cls(Templates.from_facts(config.template, own, backend) for own in facts["banks"])

    def facts(self) -> dict[str, Any]:
        return {"banks": [templates.facts() for templates in self.by_class]}

    @property
    def smallest(self) -> float:
        return min(templates.smallest for templates in self.by_class)

    @property
    def least_height(self) -> float:
        return max(templates.height for templates in self.by_class) / MOST_ZOOM

    def forward(self, images: Tensor) -> list[Tensor]:
        return [templates(images) for templates in self.by_class]

    def propose(
        self, images: Tensor, config: DetectorConfig, threshold: float, capacity: int | None
    ) -> Proposals:
        count, _, height, width = images.shape
        backend = self.by_class[0].backend
        mipmap = Mipmap(in_colours(images, config.template.colour, backend), backend)
        parts = []
        for label, templates in enumerate(self.by_class):
            floor = config.template.floor
            if threshold:
                wanted = threshold * ROUNDING_ALLOWANCE
                floor = max(floor, math.log(wanted / (1 - wanted)) - templates.offset)
            for sheet in templates.lay_out((height, width), config):
                found = templates.scan(mipmap, sheet, config.step, floor, capacity)
                scores = (found.scores + floor + templates.offset).sigmoid() * (found.scores > 0)
                parts.append(found._replace(scores=scores, labels=found.labels + label))
        return Proposals.joined(parts, count, images.device)

    def plots(self, classes: list[Label]) -> dict[str, Image.Image]:
        cards = [
            drawing.captioned(templates.picture(), [str(name)])
            for templates, name in zip(self.by_class, classes, strict=True)
        ]
        return {"templates": drawing.sheet(cards, columns=4)}

    def explain(self, image: Tensor, classes: list[Label], config: DetectorConfig) -> Explanation:
        return {"The edges that it looks for": {"": self.plots(classes)["templates"]}}
