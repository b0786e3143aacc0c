"""Train the verifier on views of the objects, badly placed windows, and proposals."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch import boxes as box
from hoglbp_torch.models.detector import views
from hoglbp_torch.models.detector.scenes import Passes, Pool, Scene, Visit
from hoglbp_torch.models.detector.templates import PROPOSAL_OVERLAP, Templates
from hoglbp_torch.models.detector.verifier import CORRECTION_UNIT, HOPELESS, Verifier
from hoglbp_torch.models.suppress import suppress

# The IoU from which a window is an object, below which it is not, and from which it is corrected.
_OBJECT, _BACKGROUND, _CORRECTABLE = 0.62, 0.42, 0.4
_MOST_FROM_A_SCENE = 300
_CROP_WORTH = 0.35  # a crop has no surroundings, so its views differ less and it gets fewer


class VerifierTeacher:
    """Each round draws fresh views and proposals, and keeps the hardest earlier negatives."""

    def __init__(self, verifier: Verifier, templates: Templates, passes: Passes) -> None:
        self.verifier, self.templates, self.passes = verifier, templates, passes
        self.settings, self.has_learnt = verifier.settings, False
        inputs = len(verifier.network.mean)
        self.pool = Pool(self.settings.most_samples, inputs, 5, torch.float16)

    def teach(self, scenes: Sequence[Scene], rounds: int) -> None:
        for number in range(1, rounds + 1):
            self._keep_hardest()
            room = self.pool.room
            boxes = sum(len(each.boxes) * (_CROP_WORTH if each.is_crop else 1) for each in scenes)
            count = int(np.clip(0.35 * room / boxes, 2, self.settings.views))
            each = min(
                room * 2 // 3 // sum(not scene.is_crop for scene in scenes) + 1, _MOST_FROM_A_SCENE
            )
            task = f"Proposals, round {number} of {rounds}"
            self.pool.fill(self.passes.over(scenes, task, partial(self._samples, count, each)))
            self.verifier.network.fit(
                self.pool.vectors,
                self.pool.targets,
                self.settings.epochs,
                self.settings.dropout,
                self._on_epoch,
            )
            self.has_learnt = True

    def _on_epoch(self, epoch: int, epochs: int, loss: float) -> None:
        self.passes.progress("Fitting the verifier", epoch, epochs, verifier_loss=loss)

    @torch.no_grad()
    def _keep_hardest(self) -> None:
        network, pool = self.verifier.network, self.pool
        if pool.count:
            batches = (some.to(network.mean) for some in pool.vectors.split(1024))
            logits = torch.cat([network(batch)[:, 0].cpu() for batch in batches])
            logits[pool.targets[:, 0] != 0] = -torch.inf
            bar = logits.sort(descending=True).values[: self.settings.most_samples // 5][-1]
            pool.keep(logits > bar)

    def _samples(self, count: int, each: int, visit: Visit) -> tuple[Tensor, Tensor]:
        """`count` views of each object, and up to `each` proposals that are not objects."""
        dice, templates, objects = visit.dice, self.templates, visit.scene.boxes
        # An object that no template would propose is too blurred or hidden to help.
        if len(objects):
            margins = templates.svm(
                templates.describe(templates.cut(visit.photo, templates.maps(objects)))
            )
            objects = objects[margins.amax(dim=1).cpu().numpy() > visit.config.template.floor - 0.1]
        objects = objects.repeat(
            math.ceil(count * _CROP_WORTH) if visit.scene.is_crop else count, axis=0
        )
        reach = dice.random((len(objects), 1)) ** 0.5
        step = templates.cell / templates.shapes[templates.nearest_shape(objects)]
        boxes = views.jitter(dice, objects, step * reach, 0.25 * reach)
        tilts = visit.tilts(len(boxes))
        if not visit.scene.is_crop:
            misplaced = views.jitter(dice, objects[::2], shift=0.6, zoom=0.9)
            others = np.vstack(
                [
                    misplaced[self._overlaps(visit, misplaced)[0] < _BACKGROUND],
                    self._proposals(each, visit),
                ]
            )
            # Some negatives are tilted too, or the blur of turning a window would mark objects.
            tilts = np.append(tilts, visit.tilts(len(others)) * (dice.random(len(others)) < 0.25))
            boxes = np.vstack([boxes, others])
        mirrored = visit.mirrored(len(boxes))
        maps = views.turn(self.verifier.maps(boxes), self.verifier.cut_size, mirrored, tilts)
        targets = self._targets(visit, boxes)
        targets[:, 1] *= 1 - 2 * mirrored
        return self.verifier.describe(visit.photo, maps).half(), torch.from_numpy(targets)

    def _proposals(self, most: int, visit: Visit) -> NDArray:
        # The templates have learnt these very scenes, so their floor is lowered to find mistakes.
        floor = visit.config.template.floor - 0.5
        boxes, margins = self.templates.explore(visit.photo, visit.config, visit.dice, floor)
        boxes = boxes[suppress(boxes, margins, PROPOSAL_OVERLAP)]
        hits = boxes[self._overlaps(visit, boxes)[0] >= _BACKGROUND]
        boxes = boxes[visit.is_background(boxes, _BACKGROUND)][: 2 * most]
        if self.has_learnt and len(boxes):  # the verifier's own mistakes, where it will look twice
            moved, logits = self.verifier(visit.photo, boxes)
            moved = moved[logits > HOPELESS]
            boxes = np.vstack(
                [moved[visit.is_background(moved, _BACKGROUND)], boxes[np.argsort(-logits)]]
            )
        return np.vstack([hits, boxes[:most]])

    def _overlaps(self, visit: Visit, boxes: NDArray) -> tuple[NDArray, NDArray]:
        """Each box's best IoU with an object, and that object."""
        if not len(visit.scene.boxes):
            return np.zeros(len(boxes)), boxes
        overlaps = box.iou(boxes, visit.scene.boxes)
        return overlaps.max(axis=1), visit.scene.boxes[overlaps.argmax(axis=1)]

    def _targets(self, visit: Visit, boxes: NDArray) -> NDArray:
        overlap, nearest = self._overlaps(visit, boxes)
        excused = (box.iou(boxes, visit.scene.ignored) > 0.2).any(axis=1)
        label = np.select([overlap >= _OBJECT, (overlap < _BACKGROUND) & ~excused], [1, 0], np.nan)
        offsets = box.corrections(boxes, nearest) / CORRECTION_UNIT
        offsets[overlap < _CORRECTABLE] = np.nan
        return np.column_stack([label, offsets])
