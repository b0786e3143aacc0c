"""YuNet and YOLOX-nano in onnxruntime, from a decoded RGB or grey array to suppressed boxes."""

from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import torch
from numpy.typing import NDArray

Found = tuple[NDArray, NDArray]  # boxes and their scores


class _Peer:
    def __init__(self, file: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        self.session = onnxruntime.InferenceSession(file, options)

    def outputs(self, array: NDArray, height: int, width: int, fill: int) -> list[NDArray]:
        """For the array in the corner of a BGR image of this size."""
        batch = np.full((1, 3, height, width), fill, np.float32)
        planes = array if array.ndim == 2 else array.transpose(2, 0, 1)[::-1]
        batch[0, :, : array.shape[0], : array.shape[1]] = planes
        return [
            each[0] for each in self.session.run(None, {self.session.get_inputs()[0].name: batch})
        ]


def _decoded(
    raw: NDArray, scores: NDArray, size: tuple[int, int], least: float, iou: float
) -> Found:
    """Both networks give a row for each cell at strides of 8, 16 and 32."""
    kept, strides = np.flatnonzero(scores > least), np.array([8, 16, 32])
    columns = size[1] // strides
    starts = np.append(0, np.cumsum(size[0] // strides * columns))
    level = np.searchsorted(starts, kept, side="right") - 1
    cells = np.column_stack(np.divmod(kept - starts[level], columns[level])[::-1])
    sizes = np.exp(raw[kept, 2:4]) * strides[level, None]
    corners = (cells + raw[kept, :2]) * strides[level, None] - sizes / 2
    best = np.array(cv2.dnn.NMSBoxes(np.hstack([corners, sizes]), scores[kept], 0, iou), int)
    return np.hstack([corners, corners + sizes])[best], scores[kept][best]


class YuNet(_Peer):
    def __call__(self, array: NDArray) -> Found:
        height, width = (-(-side // 32) * 32 for side in array.shape[:2])
        outputs = self.outputs(array, height, width, fill=0)
        scores = np.sqrt(np.vstack(outputs[:3]) * np.vstack(outputs[3:6]))[:, 0]
        return _decoded(np.vstack(outputs[6:9]), scores, (height, width), 0.2, 0.3)


class YOLOX(_Peer):
    """Its people alone."""

    def __call__(self, array: NDArray) -> Found:
        zoom = 416 / max(array.shape[:2])
        small = cv2.resize(array, [round(side * zoom) for side in array.shape[1::-1]])
        [rows] = self.outputs(small, 416, 416, fill=114)
        boxes, scores = _decoded(rows, rows[:, 4] * rows[:, 5], (416, 416), 0.02, 0.45)
        return boxes / zoom, scores
