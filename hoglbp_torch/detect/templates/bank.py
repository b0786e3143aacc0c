"""The templates as a detector's method: for each class, size, train and calibrate a set."""

import math
from collections.abc import Hashable
from itertools import compress
from operator import itemgetter
from typing import Any, Self, cast

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn

from hoglbp_torch.core import boxes as box
from hoglbp_torch.core.group_splits import group_hold_out
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.data.names import Label
from hoglbp_torch.detect.augmentation import with_background
from hoglbp_torch.detect.detector_config import DetectorConfig
from hoglbp_torch.detect.matching import match_in_scenes, propose_in_scenes
from hoglbp_torch.detect.method import MOST_ZOOM, Method, TrainingJob, least_logit
from hoglbp_torch.detect.proposals import Proposals
from hoglbp_torch.detect.pyramid import in_colours
from hoglbp_torch.detect.scenes import Scene, SceneGroups, Skipped, require_objects
from hoglbp_torch.detect.templates.linear_templates import Templates
from hoglbp_torch.detect.templates.mining import PART_OF_AN_OBJECT, Miner
from hoglbp_torch.features.warp import Mipmap
from hoglbp_torch.pictures import drawing
from hoglbp_torch.task.model import Explanation
from hoglbp_torch.task.ranking import Curve

_CELLS_A_SIDE = 8  # of a square object
_WIDEST = 32.0  # a longer shape would be less than a row of cells
_MOST_SHAPES = 3
_BOXES_A_SHAPE = 8  # the fewest that are worth a template of their own
_BAD_FIT, _HOPELESS_FIT = 1.5, 2.2  # a box's aspect over its template's, or the reverse
_MOST_BAD_FITS = 0.15  # the share of the boxes, above which another shape is added
_TINY = 0.7  # a box's height over the least that is looked for
_MOST_HELD_OUT = 300  # scenes with objects, and as many without
_SECONDS_A_MEGAPIXEL = 0.2


class TemplateBank(nn.ModuleList, Method):
    """The templates of each class. Calling it gives a list of their maps of margins."""

    decoded_bytes = 500_000_000  # mining goes through the scenes again and again

    @property
    def by_class(self) -> list[Templates]:
        return cast(list[Templates], list(self))

    @classmethod
    def fit(cls, job: TrainingJob) -> Self:
        config = job.config
        bank = cls()
        for name in job.classes:
            scenes = [scene.of_class(str(name)) for scene in job.scenes]
            templates = _sized_templates(scenes, job).to(job.device)
            scenes = with_background(_without_misfits(scenes, templates, job.skipped), config.seed)
            learning, validation = _hold_out(scenes, config)

            miner = Miner(templates, job)
            miner.learn(learning, config.template.rounds)
            if validation:
                threshold = _best_threshold(cls([templates]), validation, job)
                templates.offset = math.log(1 / threshold - 1)  # moves it to a score of 0.5
                if config.template.refit:
                    miner.learn(validation, rounds=1)
            bank.append(templates)
        return bank

    @classmethod
    def from_facts(cls, config: DetectorConfig, facts: dict[str, Any], backend: Backend) -> Self:
        arguments = itemgetter("shapes", "cell", "smallest", "offset")
        return cls(Templates(config.template, backend, *arguments(own)) for own in facts["banks"])

    def facts(self) -> dict[str, Any]:
        return {"banks": [templates.facts() for templates in self.by_class]}

    @property
    def smallest(self) -> float:
        return min(templates.smallest for templates in self.by_class)

    @property
    def seconds_a_megapixel(self) -> float:
        return _SECONDS_A_MEGAPIXEL * len(self)  # each class has a pyramid of its own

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
            floor = max(config.template.floor, least_logit(threshold) - templates.offset)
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


def _sized_templates(scenes: list[Scene], job: TrainingJob) -> Templates:
    """Untrained templates. What the config leaves open is chosen from the scenes' boxes."""
    require_objects(scenes, job.skipped)
    sizes = np.vstack([box.sizes(scene.boxes) for scene in scenes])
    settings = job.config.template
    cell = settings.cell
    if cell == "auto":
        side = np.median(np.sqrt(sizes.prod(axis=1)))
        cell = int(np.clip(round(side / _CELLS_A_SIDE), 4, 8))
    if settings.size == "auto":
        roots = np.sqrt(_typical_aspects(sizes[:, 0] / sizes[:, 1]))
        shapes = np.column_stack([roots, 1 / roots]) * cell * _CELLS_A_SIDE
    else:
        shapes = np.array([settings.size[::-1]], float)
    smallest = job.config.smallest
    if smallest == "auto":
        smallest = _least_height(sizes[:, 1], shapes[:, 1].max())
    shapes = shapes.repeat(settings.poses, axis=0).round(1)
    return Templates(settings, job.backend, shapes.tolist(), cell, smallest)


def _typical_aspects(aspects: NDArray) -> NDArray:
    """The median width over height, or a few quantiles where one would fit many boxes badly."""
    logs = np.log(aspects.clip(1 / _WIDEST, _WIDEST))
    for count in range(1, _MOST_SHAPES + 1):
        typical = np.quantile(logs, (np.arange(count) + 0.5) / count, method="nearest")
        fits_badly = np.abs(logs[:, None] - typical).min(axis=1) > np.log(_BAD_FIT)
        if fits_badly.mean() < _MOST_BAD_FITS or len(logs) < _BOXES_A_SHAPE * (count + 1):
            break
    return np.exp(np.unique(typical))


def _least_height(heights: NDArray, template_height: float) -> int:
    """Reach well below the boxes' heights, but enlarge a photo only about twice for that."""
    median = np.median(heights)
    least = max(min(0.8 * np.percentile(heights, 5), median / 3), template_height / 2.25)
    # If the usual box would then be missed, enlarge up to four times.
    return round(min(least, max(0.8 * median, template_height / 4)))


def _without_misfits(scenes: list[Scene], templates: Templates, skipped: Skipped) -> list[Scene]:
    """Ignore boxes that no template could frame, or that are far smaller than it will look for."""
    fitting = []
    for index, scene in enumerate(scenes):
        stretch = box.sizes(scene.boxes) / templates.shapes[templates.nearest_shape(scene.boxes)]
        is_odd = np.abs(np.log(stretch[:, 0] / stretch[:, 1])) > np.log(_HOPELESS_FIT)
        heights = np.sqrt(stretch.prod(axis=1)) * templates.height
        is_tiny = ~is_odd & (heights < _TINY * templates.smallest)
        skipped["oddly shaped"] += [index] * np.count_nonzero(is_odd)
        skipped["tiny"] += [index] * np.count_nonzero(is_tiny)
        fitting.append(scene.ignoring(is_odd | is_tiny))
    require_objects(fitting, skipped)
    return fitting


def _hold_out(scenes: list[Scene], config: DetectorConfig) -> tuple[list[Scene], list[Scene]]:
    """The scenes to learn from, and a share of those with and without objects to calibrate on."""
    kinds = SceneGroups.of(scenes)
    with_objects = kinds.annotated if len(kinds.annotated) > 1 else kinds.crops
    share = config.template.validation_share
    held: set[Scene] = set()
    if share and any(scene.group is not None for scene in scenes):
        held = _held_groups(scenes, with_objects + kinds.empty, share, config.seed)
    else:
        rng = np.random.default_rng(config.seed)
        for kind in with_objects, kinds.empty:
            count = min(math.ceil(share * len(kind)), len(kind) - 1, _MOST_HELD_OUT)
            held.update(kind[index] for index in rng.permutation(len(kind))[:count])
    learning = [scene for scene in scenes if scene not in held]
    return learning, [scene for scene in scenes if scene in held]


def _held_groups(
    scenes: list[Scene], candidates: list[Scene], share: float, seed: int
) -> set[Scene]:
    """All the scenes of some groups, which hold about `share` of the candidates."""

    def group_of(scene: Scene) -> Hashable:
        return scene if scene.group is None else scene.group  # a collage has no group

    share = min(share, 2 * _MOST_HELD_OUT / max(len(candidates), 1))
    groups = list(map(group_of, candidates))
    have_objects = [bool(scene.objects) for scene in candidates]
    chosen = set(compress(groups, group_hold_out(have_objects, groups, share, seed)))
    return {scene for scene in scenes if group_of(scene) in chosen}


def _best_threshold(method: Method, scenes: list[Scene], job: TrainingJob) -> float:
    """The score with the best F-measure, for a method with one class."""
    proposed = propose_in_scenes(method, scenes, job)
    rule = job.config.scoring
    scores, _, matches = match_in_scenes(proposed, scenes, job, rule, PART_OF_AN_OBJECT)
    if not (matches >= 0).any():
        return 0.5
    objects = sum(len(scene.objects) for scene in scenes)
    best = Curve.of([scores], [matches], objects).best_threshold(floor=0.3)
    # A bare crop scores better than an object in a scene would.
    return best if SceneGroups.of(scenes).annotated else min(best, 0.5)
