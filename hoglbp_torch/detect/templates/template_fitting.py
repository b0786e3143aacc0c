"""Train each class's templates in turn, and calibrate their scores."""

import math

import numpy as np
import torch

from hoglbp_torch.core import boxes as box
from hoglbp_torch.core.progress import Progress, counted
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.detect.candidates import Candidates
from hoglbp_torch.detect.detector_config import DetectorConfig
from hoglbp_torch.detect.scenes import Scene, Skipped, require_objects, with_background
from hoglbp_torch.detect.templates.bank import Banks, Templates
from hoglbp_torch.detect.templates.geometry import settle
from hoglbp_torch.detect.templates.mining import Miner
from hoglbp_torch.detect.templates.passes import Passes
from hoglbp_torch.detect.templates.photo import Photo
from hoglbp_torch.task.ranking import FALSE_ALARM, IGNORED, Curve, match


def fit_templates(
    config: DetectorConfig,
    scenes: list[Scene],
    classes: int,
    skipped: Skipped,
    device: torch.device,
    backend: Backend,
    progress: Progress,
) -> Banks:
    banks = Banks()
    for label in range(classes):
        own = [scene.keeping(scene.labels == label) for scene in scenes]
        require_objects(own, skipped)
        sizes = np.vstack([box.sizes(scene.boxes) for scene in own])
        templates = Templates(config, backend, **settle(config, sizes)).to(device)
        own = with_background(_without_misfits(own, templates, skipped), config.seed)
        require_objects(own, skipped)

        passes = Passes(
            config, lambda image: Photo(image.to(device), backend), templates.smallest, progress
        )
        learning, validation = _hold_out(own, config)
        miner = Miner(templates, passes)
        miner.learn(learning, config.template.rounds)
        if validation:
            threshold = _best_threshold(templates, validation, passes)
            templates.offset = math.log(1 / threshold - 1)
            if config.template.refit:
                miner.learn(validation, rounds=1)
        banks.append(templates)
    return banks


def _without_misfits(scenes: list[Scene], templates: Templates, skipped: Skipped) -> list[Scene]:
    """Ignore boxes that no template could frame, or that are far smaller than it will look for."""
    fitting = []
    for index, scene in enumerate(scenes):
        stretch = box.sizes(scene.boxes) / templates.shapes[templates.nearest_shape(scene.boxes)]
        odd = np.abs(np.log(stretch[:, 0] / stretch[:, 1])) > np.log(2.2)
        heights = np.sqrt(stretch.prod(axis=1)) * templates.shapes[:, 1].max()
        tiny = ~odd & (heights < 0.7 * templates.smallest)
        skipped["oddly shaped"] += [index] * odd.sum()
        skipped["tiny"] += [index] * tiny.sum()
        fitting.append(scene.ignoring(odd | tiny))
    return fitting


def _hold_out(scenes: list[Scene], config: DetectorConfig) -> tuple[list[Scene], list[Scene]]:
    """Keep a share of the scenes with objects, and of those without, to calibrate on."""
    full = [i for i, scene in enumerate(scenes) if len(scene.boxes) and not scene.is_crop]
    crops = [i for i, scene in enumerate(scenes) if len(scene.boxes) and scene.is_crop]
    empty = [i for i, scene in enumerate(scenes) if not len(scene.boxes) and not scene.is_crop]
    rng, held = np.random.default_rng(config.seed), set()
    for group in full if len(full) > 1 else crops, empty:
        count = min(math.ceil(config.template.validation_share * len(group)), len(group) - 1, 300)
        held.update(rng.permutation(group)[: max(count, 0)].tolist())
    return [s for i, s in enumerate(scenes) if i not in held], [scenes[i] for i in sorted(held)]


def _best_threshold(templates: Templates, scenes: list[Scene], passes: Passes) -> float:
    """The score with the best F-measure."""
    config, scores, matches = passes.config, [], []
    for scene in counted(scenes, len(scenes), "Calibrating", passes.progress):
        found = Candidates.of(templates.propose(passes.photo(scene.read()), config))
        found = found.suppressed(config)
        matched = match(
            found.boxes, scene.boxes, scene.ignored, config.scoring.iou, config.scoring.aspect
        )
        if len(scene.boxes) and not config.complete_boxes:  # a stray box may well be right
            stray = (box.share_inside(found.boxes, scene.boxes) < 0.7).all(axis=1)
            matched[stray & (matched == FALSE_ALARM)] = IGNORED
        scores.append(found.scores)
        matches.append(matched)
    if not any((matched >= 0).any() for matched in matches):
        return 0.5
    best = Curve.of(scores, matches, sum(len(s.boxes) for s in scenes)).best_threshold(0.3)
    in_scenes = any(len(scene.boxes) and not scene.is_crop for scene in scenes)
    return best if in_scenes else min(best, 0.5)  # a bare crop scores too well
