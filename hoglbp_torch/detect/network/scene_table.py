"""The training scenes' sizes and boxes, as tensors that windows can look up on the device."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.core.devices import upload
from hoglbp_torch.detect.scenes import Scene
from hoglbp_torch.detect.shared_boxes import class_sets

IGNORED, PADDING = -1, -2  # labels, beside the classes' numbers


class SceneTable:
    """All S scenes' B boxes in one list. Each scene has its objects, and then its ignored regions.

    Attributes:
        sizes: S x 2: each scene's width and height.
        is_crop: S.
        boxes: B x 4.
        labels: B: a row of `class_sets`, or IGNORED.
        class_sets: a 1 for each class of a set. The first sets are the single classes, in order.
        owners: B: the number of each box's scene.
        most_boxes: in any one scene.
    """

    def __init__(self, scenes: Sequence[Scene], device: torch.device) -> None:
        def on_device(array: NDArray) -> Tensor:
            return upload(torch.from_numpy(array), device)

        self.sizes = on_device(np.array([scene.size[::-1] for scene in scenes]))
        self.is_crop = on_device(np.array([scene.is_crop for scene in scenes]))

        classes = len(scenes[0].classes)
        label_of: dict[tuple, int] = {(number,): number for number in range(classes)}
        boxes, labels = [], []
        for scene in scenes:
            own = [label_of.setdefault(each, len(label_of)) for each in class_sets(scene)]
            boxes += [scene.boxes, scene.ignored]
            labels += [np.array(own, int), np.full(len(scene.ignored), IGNORED)]
        members = [np.bincount(each, minlength=classes) for each in label_of]
        self.class_sets = on_device(np.array(members, np.float32))

        counts = np.array([len(scene.boxes) + len(scene.ignored) for scene in scenes])
        self.host_labels = np.concatenate(labels)
        self.host_owners = np.repeat(np.arange(len(scenes)), counts)
        self.boxes = on_device(np.vstack(boxes, dtype=np.float32))
        self.labels, self.owners = on_device(self.host_labels), on_device(self.host_owners)
        self.most_boxes = int(counts.max())
        self._firsts, self._counts = on_device(counts.cumsum() - counts), on_device(counts)

    def annotations(self, scenes: Tensor) -> tuple[Tensor, Tensor]:
        """N scenes' boxes and labels, padded to N x `most_boxes`."""
        numbers = torch.arange(self.most_boxes, device=scenes.device)
        is_padding = numbers >= self._counts[scenes, None]
        rows = (self._firsts[scenes, None] + numbers).masked_fill(is_padding, 0)
        return self.boxes[rows], self.labels[rows].masked_fill(is_padding, PADDING)
