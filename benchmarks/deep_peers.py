"""YuNet and YOLOX-nano in onnxruntime, from a decoded RGB or grey array to suppressed boxes."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import onnxruntime
import torch
from numpy.typing import NDArray

_STRIDES = np.array([8, 16, 32])  # both networks give a row for each cell at each of these


class Found(NamedTuple):
    boxes: NDArray
    scores: NDArray


class _Peer:
    def __init__(self, file: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        self.session = onnxruntime.InferenceSession(file, options)

    def outputs(self, array: NDArray, size: tuple[int, int], fill: int) -> list[NDArray]:
        """The outputs for the array in the corner of a BGR image of this size."""
        batch = np.full((1, 3, *size), fill, np.float32)
        planes = array if array.ndim == 2 else array.transpose(2, 0, 1)[::-1]
        batch[0, :, : array.shape[0], : array.shape[1]] = planes
        outputs = self.session.run(None, {self.session.get_inputs()[0].name: batch})
        return [each[0] for each in outputs]


def _decoded(
    raw: NDArray, scores: NDArray, size: tuple[int, int], threshold: float, iou: float
) -> tuple[Found, NDArray]:
    """The boxes, and the rows of `raw` that they came from."""
    kept = np.flatnonzero(scores > threshold)
    columns = size[1] // _STRIDES
    starts = np.append(0, np.cumsum(size[0] // _STRIDES * columns))
    level = np.searchsorted(starts, kept, side="right") - 1
    cells = np.column_stack(np.divmod(kept - starts[level], columns[level])[::-1])
    sizes = np.exp(raw[kept, 2:4]) * _STRIDES[level, None]
    corners = (cells + raw[kept, :2]) * _STRIDES[level, None] - sizes / 2
    best = np.array(cv2.dnn.NMSBoxes(np.hstack([corners, sizes]), scores[kept], 0, iou), int)
    return Found(np.hstack([corners, corners + sizes])[best], scores[kept][best]), kept[best]


class YuNet(_Peer):
    def __call__(self, array: NDArray) -> Found:
        return self._search(array)[0]

    def with_landmarks(self, array: NDArray) -> tuple[Found, NDArray]:
        """Also N x 5 x 2: the eyes, the nose and the mouth's corners, in each face's own units."""
        found, rows, landmarks = self._search(array)
        return found, np.vstack(landmarks)[rows].reshape(-1, 5, 2)

    def _search(self, array: NDArray) -> tuple[Found, NDArray, list[NDArray]]:
        height, width = (-(-side // 32) * 32 for side in array.shape[:2])
        outputs = self.outputs(array, (height, width), fill=0)
        is_face, is_object, raw = (np.vstack(outputs[first : first + 3]) for first in (0, 3, 6))
        scores = np.sqrt(is_face * is_object)[:, 0]
        return *_decoded(raw, scores, (height, width), threshold=0.2, iou=0.3), outputs[9:]


class YOLOX(_Peer):
    """Finds people alone."""

    size = 416, 416

    def __call__(self, array: NDArray) -> Found:
        zoom = self.size[0] / max(array.shape[:2])
        small = cv2.resize(array, [round(side * zoom) for side in array.shape[1::-1]])
        [rows] = self.outputs(small, self.size, fill=114)
        is_object, is_person = rows[:, 4], rows[:, 5]
        found, _ = _decoded(rows, is_object * is_person, self.size, threshold=0.02, iou=0.45)
        return Found(found.boxes / zoom, found.scores)
