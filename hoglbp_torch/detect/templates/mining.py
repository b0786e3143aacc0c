"""Train the templates: objects against random windows, then against their own mistakes."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from hoglbp_torch.detect.scenes import Scene
from hoglbp_torch.detect.templates import views
from hoglbp_torch.detect.templates.bank import Templates, scale_step
from hoglbp_torch.detect.templates.passes import Passes, Store, Visit
from hoglbp_torch.features.warp import turned
from hoglbp_torch.kernels.suppression_kernels import suppress
from hoglbp_torch.learners.kmeans import KMeans

_BACKGROUND_OVERLAP = 0.3
_JITTER = 0.4  # of a window step and of a pyramid step, so positives sit as a scan will meet them
_MOST_FROM_A_SCENE = 500


class Miner:
    """Each positive belongs to one template, and each negative counts against all of them."""

    def __init__(self, templates: Templates, passes: Passes) -> None:
        self.templates, self.passes, self.settings = templates, passes, templates.settings
        self.sides = 2 if passes.config.augment.mirror else 1
        count, inputs = templates.svm.weight.shape
        capacity = self.settings.most_positives + self.settings.most_negatives
        self.store = Store(capacity, inputs, count)

    def learn(self, scenes: Sequence[Scene], rounds: int) -> None:
        """Add these scenes to what was learnt before."""
        settings, store = self.settings, self.store
        objects = [scene for scene in scenes if len(scene.boxes)]
        grounds = [scene for scene in scenes if not scene.is_crop]
        first = store.count == 0
        if first:
            boxes = sum(len(scene.boxes) for scene in objects)
            self.crop_share = sum(scene.is_crop for scene in objects) / boxes
            self.views = int(
                np.clip(settings.most_positives // boxes // self.sides, 1, settings.views)
            )
        store.fill(self.passes.over(objects, "Objects", self._positives), settings.most_positives)
        if first:
            self._find_poses()
            each = min(-(-settings.random_negatives // len(grounds)), _MOST_FROM_A_SCENE)
            randoms = self.passes.over(grounds, "Background", partial(self._randoms, each))
            store.fill(randoms, settings.most_negatives)
            self._fit()
        for number in range(1, rounds + 1 if grounds else 0):
            self._review()
            each = min(2 * store.room // len(grounds) + 1, _MOST_FROM_A_SCENE)
            task = f"Mining, round {number} of {rounds}"
            store.fill(self.passes.over(grounds, task, partial(self._mistakes, each)))
            self._fit()

    def _positives(self, visit: Visit) -> tuple[Tensor, Tensor]:
        templates, boxes = self.templates, visit.scene.boxes.repeat(self.views * self.sides, axis=0)
        owners = templates.nearest_shape(boxes)
        reach = _JITTER * (self.settings.views > 1)
        shift = reach * templates.cell / templates.shapes[owners]
        boxes = views.jitter(visit.rng, boxes, shift, -reach * np.log(scale_step(visit.config)))
        turns = visit.mirrored(len(boxes)), visit.tilts(len(boxes))
        maps = turned(templates.maps(boxes), templates.cut_size, *turns)
        signs = functional.one_hot(torch.from_numpy(owners), len(templates.shapes))
        return templates.describe(templates.cut(visit.photo, maps)), signs

    def _randoms(self, count: int, visit: Visit) -> tuple[Tensor, Tensor]:
        rng, shapes = visit.rng, self.templates.shapes
        boxes = views.random_boxes(rng, count, visit.photo.size, shapes, shapes[:, 1].max())
        boxes = boxes[visit.is_background(boxes, _BACKGROUND_OVERLAP)]
        # Half are warped, as in the published method, unless that could bring an object in.
        warped = (rng.random(len(boxes)) < 0.5) & (len(visit.scene.boxes) == 0)
        return self._negatives(
            visit, boxes, *rng.uniform(-1, 1, (2, len(boxes))) * [[45], [16]] * warped
        )

    def _mistakes(self, count: int, visit: Visit) -> tuple[Tensor, Tensor]:
        boxes, margins = self.templates.explore(visit.photo, visit.config, visit.rng, floor=-1)
        clear = visit.is_background(boxes, _BACKGROUND_OVERLAP)
        return self._negatives(
            visit, boxes[clear][suppress(boxes[clear], margins[clear], 0.5)[:count]]
        )

    def _negatives(self, visit: Visit, boxes: NDArray, *warps: NDArray) -> tuple[Tensor, Tensor]:
        templates = self.templates
        maps = turned(templates.maps(boxes), templates.cut_size, visit.mirrored(len(boxes)), *warps)
        windows = templates.cut(visit.photo, maps)
        # A crop has nothing around it, so its edge is repeated. Do that to as many negatives, or
        # the templates would learn to look for a repeated edge.
        bare = torch.from_numpy(visit.rng.random(len(boxes)) < self.crop_share)
        if bare.any():
            sides = templates.shapes.max(axis=0)[::-1] / visit.config.crop_fill
            for axis, (whole, side) in enumerate(
                zip(templates.cut_size, sides, strict=True), start=2
            ):
                rim = max(round((whole - side) / 2), 0)
                inner = torch.arange(whole, device=windows.device).clamp(rim, whole - 1 - rim)
                windows[bare] = windows[bare].index_select(axis, inner)
        return templates.describe(windows), -torch.ones(len(boxes), len(templates.shapes))

    def _find_poses(self) -> None:
        """Share each shape's positives among its templates, by their looks."""
        poses, vectors, signs = self.settings.poses, self.store.vectors, self.store.targets
        for first in range(0, signs.shape[1] if poses > 1 else 0, poses):
            rows = signs[:, first] > 0
            if rows.any():
                clusters = KMeans(vectors.shape[1], poses).fit(
                    vectors[rows], self.passes.config.seed
                )
                chosen = functional.one_hot(clusters(vectors[rows]), poses)
                signs[rows, first : first + poses] = chosen.float()

    def _review(self) -> None:
        """Give each positive to the pose that suits it, and drop what is not worth keeping."""
        settings, signs, svm = self.settings, self.store.targets, self.templates.svm
        margins = svm(self.store.vectors.to(svm.weight.device)).cpu()
        positive, best = signs.amax(dim=1) > 0, margins.amax(dim=1)
        shape = torch.arange(signs.shape[1]) // settings.poses
        alike = shape == shape[signs[positive].argmax(dim=1), None]
        owners = margins[positive].masked_fill(~alike, -torch.inf).argmax(dim=1)
        signs[positive] = functional.one_hot(owners, len(shape)).float()

        # Negatives well outside the margin have no say, and the rest may fill half the room.
        hardest = best[~positive].sort(descending=True).values[: settings.most_negatives // 2]
        bar = max(-1.1, float(hardest[-1])) if len(hardest) else 0
        self.store.keep(positive | (best >= bar))

    def _fit(self) -> None:
        svm = self.templates.svm
        self.passes.progress("Fitting templates", 0, 1)
        vectors, signs = (
            each.to(svm.weight.device) for each in (self.store.vectors, self.store.targets)
        )
        svm.fit_signs(vectors, signs, tolerance=0.02)
