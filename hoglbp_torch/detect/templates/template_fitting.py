"""Before and after mining: size a class's templates, and calibrate their scores."""

import math

import numpy as np
from numpy.typing import NDArray

from hoglbp_torch.core import boxes as box
from hoglbp_torch.detect.augmentation import with_background
from hoglbp_torch.detect.detector_config import DetectorConfig
from hoglbp_torch.detect.matching import match_in_scenes, propose_in_scenes
from hoglbp_torch.detect.method import Method, TrainingJob
from hoglbp_torch.detect.scenes import Scene, SceneGroups, Skipped, require_objects
from hoglbp_torch.detect.templates.linear_templates import Templates
from hoglbp_torch.detect.templates.mining import PART_OF_AN_OBJECT
from hoglbp_torch.task.ranking import Curve

_CELLS_A_SIDE = 8  # of a square object
_WIDEST = 32.0  # a longer shape would be less than a row of cells
_MOST_SHAPES = 3
_BOXES_A_SHAPE = 8  # the fewest that are worth a template of their own
_BAD_FIT, _HOPELESS_FIT = 1.5, 2.2  # a box's aspect over its template's, or the reverse
_MOST_BAD_FITS = 0.15  # the share of the boxes, above which another shape is added
_TINY = 0.7  # a box's height over the least that is looked for
_MOST_HELD_OUT = 300  # scenes with objects, and as many without


def set_up(name: str, job: TrainingJob) -> tuple[Templates, list[Scene]]:
    """Untrained templates for one class, and the scenes as that class sees them."""
    scenes = [scene.of_class(name) for scene in job.scenes]
    require_objects(scenes, job.skipped)
    templates = _sized_templates(np.vstack([box.sizes(scene.boxes) for scene in scenes]), job)
    scenes = _without_misfits(scenes, templates, job.skipped)
    require_objects(scenes, job.skipped)
    return templates.to(job.device), with_background(scenes, job.config.seed)


def _sized_templates(sizes: NDArray, job: TrainingJob) -> Templates:
    """Choose what the config leaves open from the boxes' K x 2 widths and heights."""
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
    return fitting


def hold_out(scenes: list[Scene], config: DetectorConfig) -> tuple[list[Scene], list[Scene]]:
    """The scenes to learn from, and a share of those with and without objects to calibrate on."""
    groups = SceneGroups.of(scenes)
    with_objects = groups.annotated if len(groups.annotated) > 1 else groups.crops
    rng = np.random.default_rng(config.seed)
    held: set[Scene] = set()
    for group in with_objects, groups.empty:
        wanted = math.ceil(config.template.validation_share * len(group))
        count = min(wanted, len(group) - 1, _MOST_HELD_OUT)
        held.update(group[index] for index in rng.permutation(len(group))[:count])
    learning = [scene for scene in scenes if scene not in held]
    return learning, [scene for scene in scenes if scene in held]


def best_threshold(method: Method, scenes: list[Scene], job: TrainingJob) -> float:
    """The score with the best F-measure, for a method with one class."""
    proposed = propose_in_scenes(method, scenes, job)
    found = match_in_scenes(proposed, scenes, job, job.config.scoring, PART_OF_AN_OBJECT)
    if not (found.matches >= 0).any():
        return 0.5
    objects = sum(len(scene.objects) for scene in scenes)
    best = Curve.of([found.scores], [found.matches], objects).best_threshold(floor=0.3)
    if SceneGroups.of(scenes).annotated:
        return best
    return min(best, 0.5)  # a bare crop scores better than an object in a scene would
