"""Train the templates: objects against random windows, and then against their own mistakes."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from hoglbp_torch.core import boxes as box
from hoglbp_torch.core.progress import counted
from hoglbp_torch.data.streams import read_ahead
from hoglbp_torch.detect.augmentation import varied_scene
from hoglbp_torch.detect.method import TrainingJob
from hoglbp_torch.detect.proposals import Proposals
from hoglbp_torch.detect.pyramid import in_colours
from hoglbp_torch.detect.scenes import Scene
from hoglbp_torch.detect.templates.linear_templates import Templates
from hoglbp_torch.features.warp import Mipmap, turned
from hoglbp_torch.learners.clustering import KMeans

PART_OF_AN_OBJECT = 0.7  # a box of which this share lies in an object shows no other object

# A window is background only if it stays below each of these.
_OBJECT_IOU = 0.3
_IGNORED_IOU = 0.2
_IGNORED_SHARE = 0.3  # of the window, in an ignored region

_JITTER = 0.4  # of a window step and of a pyramid step, so positives sit as a scan will meet them
_MOST_ROTATION, _MOST_SHEAR = 45, 16  # degrees, for the warped random negatives
_HARD_MARGIN = -1  # a negative above this is inside the SVM's margin
_KEPT_MARGIN = -1.1  # a negative below this has no say in the SVM
_MOST_CANDIDATES = 3000  # of a scene's windows, from which its hard negatives are chosen
_MOST_FROM_A_SCENE = 500


class Samples(NamedTuple):
    vectors: Tensor  # K x inputs
    signs: Tensor  # K x T: 1 for a template's positive, -1 for a negative, and else 0


class SampleStore:
    """The SVM's training samples, in memory that is set aside once."""

    def __init__(self, capacity: int, inputs: int, templates: int) -> None:
        self._vectors = torch.empty(capacity, inputs)
        self._signs = torch.empty(capacity, templates)
        self.count = 0

    @property
    def samples(self) -> Samples:
        return Samples(self._vectors[: self.count], self._signs[: self.count])

    @property
    def free(self) -> int:
        return len(self._vectors) - self.count

    def fill(self, batches: Iterable[Samples], most: int) -> None:
        """Add samples until they run out, `most` are added, or the store is full."""
        end = self.count + min(self.free, most)
        for vectors, signs in batches:
            start = self.count
            self.count = min(start + len(vectors), end)
            self._vectors[start : self.count] = vectors[: self.count - start]
            self._signs[start : self.count] = signs[: self.count - start]
            if self.count == end:
                break

    def keep(self, is_wanted: Tensor) -> None:
        """Drop all other samples. The rest move up a few at a time, which needs no second copy."""
        chunks = is_wanted.nonzero()[:, 0].split(1024)
        self.count = 0
        self.fill((Samples(self._vectors[rows], self._signs[rows]) for rows in chunks), self.free)


class Visit(NamedTuple):
    """A random variation of one scene in one pass, with random numbers of its own."""

    scene: Scene
    mipmap: Mipmap
    rng: Generator


class Miner:
    """Each positive belongs to one template, and each negative counts against all of them."""

    def __init__(self, templates: Templates, job: TrainingJob) -> None:
        self.templates, self.job = templates, job
        self.config, self.settings = job.config, job.config.template
        self.seeds = np.random.default_rng(job.config.seed)
        count, inputs = templates.svm.weight.shape
        capacity = self.settings.most_positives + self.settings.most_negatives
        self.store = SampleStore(capacity, inputs, count)

    def learn(self, scenes: Sequence[Scene], rounds: int) -> None:
        """Add these scenes to what was learnt before."""
        settings, store = self.settings, self.store
        with_objects = [scene for scene in scenes if scene.objects]
        whole = [scene for scene in scenes if not scene.is_crop]
        is_first = store.count == 0
        if is_first:
            objects = sum(len(scene.objects) for scene in with_objects)
            self.crop_share = sum(scene.is_crop for scene in with_objects) / objects
            sides = 2 if self.config.augment.mirror else 1
            affordable = settings.most_positives // objects // sides
            self.views_of_a_box = sides * min(max(affordable, 1), settings.views)

        store.fill(self._visit(with_objects, "Objects", self._positives), settings.most_positives)
        if is_first:
            if settings.poses > 1:
                self._find_poses()
            quota = min(math.ceil(settings.random_negatives / len(whole)), _MOST_FROM_A_SCENE)
            negatives = self._visit(whole, "Background", partial(self._random_negatives, quota))
            store.fill(negatives, settings.most_negatives)
            self._fit()
        if not whole:
            return
        for number in range(1, rounds + 1):
            self._review()
            quota = min(2 * store.free // len(whole) + 1, _MOST_FROM_A_SCENE)
            task = f"Mining, round {number} of {rounds}"
            store.fill(self._visit(whole, task, partial(self._hard_negatives, quota)), store.free)
            self._fit()

    def _visit(
        self, scenes: Sequence[Scene], task: str, collect: Callable[[Visit], Samples]
    ) -> Iterator[Samples]:
        """Collect samples from the scenes in random order. The threads do not affect the result."""
        seed = int(self.seeds.integers(2**32))
        order = self.seeds.permutation(len(scenes)).tolist()
        job, smallest = self.job, self.templates.smallest

        @torch.no_grad()
        def visit(index: int) -> Samples:
            rng = np.random.default_rng([seed, index])
            image, scene = varied_scene(scenes[index], self.config.augment, smallest, rng)
            [image] = in_colours(image[None].to(job.device), self.settings.colour, job.backend)
            return collect(Visit(scene, Mipmap(image, job.backend), rng))

        samples = read_ahead(visit, order, batch=1 + len(scenes) // 400)
        return counted(samples, len(scenes), task, job.progress)

    def _positives(self, visit: Visit) -> Samples:
        """Views of each object, a little shifted, scaled and tilted."""
        templates = self.templates
        boxes = visit.scene.boxes.repeat(self.views_of_a_box, axis=0)
        owners = templates.nearest_shape(boxes)
        reach = _JITTER if self.settings.views > 1 else 0
        moves = visit.rng.uniform(-1, 1, (len(boxes), 3))
        shifts = moves[:, :2] * (reach * templates.cell / templates.shapes[owners])
        stretches = moves[:, [2, 2]] * (-reach * np.log(self.config.level_ratio))
        boxes = box.corrected(boxes, np.hstack([shifts, stretches]))

        mirrored = self._mirrored(visit, len(boxes))
        tilts = visit.rng.triangular(-1, 0, 1, len(boxes)) * self.config.augment.tilt
        vectors = templates.describe(self._cut(visit, boxes, mirrored, tilts))
        return Samples(vectors, functional.one_hot(torch.from_numpy(owners), len(templates.shapes)))

    def _random_negatives(self, count: int, visit: Visit) -> Samples:
        """Windows anywhere in the background. Small ones are favoured, as a scan meets more."""
        rng, image_sides = visit.rng, visit.scene.size[::-1]
        shapes = self.templates.shapes[rng.integers(len(self.templates.shapes), size=count)]
        most = (image_sides / shapes).min(axis=1, keepdims=True)
        least = np.minimum(self.templates.height / shapes[:, 1:], most)
        sizes = shapes * least * (most / least) ** (rng.random((count, 1)) ** 2)
        corners = rng.random((count, 2)) * (image_sides - sizes)
        boxes = np.hstack([corners, corners + sizes])
        boxes = boxes[self._is_background(boxes, visit.scene)]

        # Half are warped, as in the published method, unless that could bring an object in.
        is_warped = (rng.random(len(boxes)) < 0.5) & (not visit.scene.objects)
        rotations, shears = np.where(is_warped, rng.uniform(-1, 1, (2, len(boxes))), 0)
        return self._negatives(visit, boxes, rotations * _MOST_ROTATION, shears * _MOST_SHEAR)

    def _hard_negatives(self, count: int, visit: Visit) -> Samples:
        """The background that scores best, in a pyramid whose levels differ at each visit."""
        from hoglbp_torch.kernels.suppression_kernels import suppress  # this loads Numba

        templates, config = self.templates, self.config
        native = min(templates.height, 1.5 * templates.smallest)  # enlarging shows little new
        smallest = max(templates.smallest, native) / config.level_ratio ** visit.rng.random()
        parts = [
            templates.scan(visit.mipmap, sheet, config.step, _HARD_MARGIN, None)
            for sheet in templates.lay_out(visit.scene.size, config, smallest)
        ]
        found = Proposals.joined(parts, 1, self.job.device).on_host().of_image(0)

        boxes, scores = found.boxes[0].double().numpy(), found.scores[0].double().numpy()
        best = np.argsort(-scores)[:_MOST_CANDIDATES]
        best = best[self._is_background(boxes[best], visit.scene)]
        boxes, scores = boxes[best], scores[best]
        # Importing torchvision for its `nms` would take longer than a small training does.
        return self._negatives(visit, boxes[suppress(boxes, scores, overlap=0.5)[:count]])

    def _is_background(self, boxes: NDArray, scene: Scene) -> NDArray:
        is_clear = box.iou(boxes, scene.boxes).max(axis=1, initial=0) < _OBJECT_IOU
        is_clear &= (box.share_inside(boxes, scene.ignored) < _IGNORED_SHARE).all(axis=1)
        is_clear &= (box.iou(boxes, scene.ignored) < _IGNORED_IOU).all(axis=1)
        if scene.objects and not self.config.complete_boxes:
            is_clear &= (box.share_inside(boxes, scene.boxes) > PART_OF_AN_OBJECT).any(axis=1)
        return is_clear

    def _negatives(self, visit: Visit, boxes: NDArray, *warps: NDArray) -> Samples:
        templates = self.templates
        windows = self._cut(visit, boxes, self._mirrored(visit, len(boxes)), *warps)
        # A crop has nothing around it, so its edge is repeated. As many negatives get the same,
        # or the templates would learn to look for a repeated edge.
        is_bare = torch.from_numpy(visit.rng.random(len(boxes)) < self.crop_share)
        if is_bare.any():
            crop_width, crop_height = templates.shapes.max(axis=0) / self.config.crop_fill
            for axis, crop_side in (2, crop_height), (3, crop_width):
                side = windows.shape[axis]
                rim = max(round((side - crop_side) / 2), 0)
                inner = torch.arange(side, device=windows.device).clamp(rim, side - 1 - rim)
                windows[is_bare] = windows[is_bare].index_select(axis, inner)
        return Samples(templates.describe(windows), -torch.ones(len(boxes), len(templates.shapes)))

    def _mirrored(self, visit: Visit, count: int) -> NDArray:
        """Which of so many windows to mirror: every other one, or none."""
        every_other = (np.arange(count) + visit.rng.integers(2)) % 2
        return every_other if self.config.augment.mirror else np.zeros(count, int)

    def _cut(self, visit: Visit, boxes: NDArray, mirrored: NDArray, *warps: NDArray) -> Tensor:
        """The boxes' windows. `warps` are their rotations and their shears, in degrees."""
        size = self.templates.cut_size
        maps = turned(self.templates.maps(boxes), size, mirrored, *warps)
        return visit.mipmap.windows(maps, size)

    def _find_poses(self) -> None:
        """Share each shape's positives among its templates, by their looks."""
        poses = self.settings.poses
        vectors, signs = self.store.samples
        for first in range(0, signs.shape[1], poses):
            rows = signs[:, first] > 0
            if rows.any():
                clusters = KMeans(vectors.shape[1], poses).fit(vectors[rows], self.config.seed)
                chosen = functional.one_hot(clusters(vectors[rows]), poses)
                signs[rows, first : first + poses] = chosen.float()

    def _review(self) -> None:
        """Give each positive to the pose that scores it best, and drop the easy negatives."""
        vectors, signs = self.store.samples
        margins = self.templates.svm(vectors.to(self.job.device)).cpu()
        is_positive = signs.amax(dim=1) > 0
        shape_of = torch.arange(signs.shape[1]) // self.settings.poses  # for each template
        is_own_shape = shape_of == shape_of[signs[is_positive].argmax(dim=1), None]
        owners = margins[is_positive].masked_fill(~is_own_shape, -torch.inf).argmax(dim=1)
        signs[is_positive] = functional.one_hot(owners, len(shape_of)).float()

        # The negatives that stay may fill half of their capacity.
        best = margins.amax(dim=1)
        ranked = best[~is_positive].sort(descending=True).values
        hardest = ranked[: self.settings.most_negatives // 2]
        least = max(_KEPT_MARGIN, float(hardest[-1])) if len(hardest) else 0
        self.store.keep(is_positive | (best >= least))

    def _fit(self) -> None:
        self.job.progress("Fitting templates", 0, 1)
        vectors, signs = (each.to(self.job.device) for each in self.store.samples)
        self.templates.svm.fit_signs(vectors, signs, tolerance=0.02)
