"""Train a detector: teach each stage in turn, and choose the threshold."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from hoglbp_torch import boxes as box
from hoglbp_torch.config import DetectorConfig, override
from hoglbp_torch.convert import as_image
from hoglbp_torch.features.resize import resize
from hoglbp_torch.models.detector.geometry import settle
from hoglbp_torch.models.detector.scenes import Passes, Scene
from hoglbp_torch.models.detector.screening import Skipped, require_objects, set_misfits_aside
from hoglbp_torch.models.detector.teach_templates import TemplateTeacher
from hoglbp_torch.models.detector.teach_verifier import VerifierTeacher
from hoglbp_torch.progress import Progress, counted
from hoglbp_torch.ranking import FALSE_ALARM, IGNORED, Curve, match
from hoglbp_torch.streams import batched

if TYPE_CHECKING:
    from hoglbp_torch.models.detector.model import Detector


def train(model: "Detector", scenes: list[Scene], skipped: Skipped, progress: Progress) -> None:
    require_objects(scenes, skipped)
    sizes = np.vstack([box.sizes(scene.boxes) for scene in scenes])
    model.build(*settle(model.config, sizes))
    config, templates = model.config, model.templates
    set_misfits_aside(scenes, templates, config.smallest, skipped)
    require_objects(scenes, skipped)
    if all(scene.is_crop for scene in scenes):
        scenes = scenes + _collages(scenes, config.seed)

    learning, validation = _hold_out(scenes, config)
    passes = Passes(config, model.photo, progress)
    teacher: TemplateTeacher | VerifierTeacher = TemplateTeacher(templates, passes)
    teacher.teach(learning, config.template.rounds)
    if model.verifier:
        teacher = VerifierTeacher(model.verifier, templates, passes)
        teacher.teach(learning, config.verifier.rounds)
    if not config.threshold:
        model.config = override(config, {"threshold": _threshold(model, validation, progress)})
    if validation and config.refit:  # the templates remember their samples; the verifier does not
        teacher.teach(scenes if model.verifier else validation, rounds=1)


def _hold_out(scenes: list[Scene], config: DetectorConfig) -> tuple[list[Scene], list[Scene]]:
    """Keep a share of the scenes with objects, and of those without, to choose the threshold."""
    full = [i for i, scene in enumerate(scenes) if len(scene.boxes) and not scene.is_crop]
    crops = [i for i, scene in enumerate(scenes) if len(scene.boxes) and scene.is_crop]
    empty = [i for i, scene in enumerate(scenes) if not len(scene.boxes) and not scene.is_crop]
    dice, held = np.random.default_rng(config.seed), set()
    for group in (full if len(full) > 1 else crops, empty) if not config.threshold else ():
        count = min(int(np.ceil(config.validation_share * len(group))), len(group) - 1, 300)
        held.update(dice.permutation(group)[: max(count, 0)].tolist())
    return [s for i, s in enumerate(scenes) if i not in held], [scenes[i] for i in sorted(held)]


def _threshold(model: "Detector", scenes: list[Scene], progress: Progress) -> float:
    scoring, scores, matches = model.config.scoring, [], []
    for scene in counted(scenes, len(scenes), "Choosing the threshold", progress):
        found, values = model.detect(model.photo(scene.read()))
        matched = match(found, scene.boxes, scene.ignored, scoring.iou, scoring.aspect)
        if len(scene.boxes) and not model.config.complete_boxes:  # a stray box may well be right
            stray = (box.share_inside(found, scene.boxes) < 0.7).all(axis=1)
            matched[stray & (matched == FALSE_ALARM)] = IGNORED
        scores.append(values)
        matches.append(matched)
    if not any((matched >= 0).any() for matched in matches):
        return 0.5
    best = Curve.of(scores, matches, sum(len(s.boxes) for s in scenes)).best_threshold(0.3)
    in_scenes = any(len(scene.boxes) and not scene.is_crop for scene in scenes)
    return round(best if in_scenes else min(best, 0.5), 4)  # a bare crop scores too well


def _collages(crops: Sequence[Scene], seed: int, count: int = 40) -> list[Scene]:
    """Background for want of any: patchworks of the crops' quarters, each turned at random."""
    dice, side = np.random.default_rng(seed), 48

    def patch() -> Tensor:
        image = resize(crops[int(dice.integers(len(crops)))].read().cpu(), (2 * side, 2 * side))
        top, left = dice.integers(2, size=2) * side
        quarter = image[:, top : top + side, left : left + side].expand(3, -1, -1)
        return quarter.rot90(int(dice.integers(4)), (1, 2))

    rows = (torch.cat([patch() for _ in range(8)], dim=2) for _ in range(8 * count))
    return [Scene(partial(as_image, torch.cat(some, dim=1))) for some in batched(rows, 8)]
