"""The first stage: linear templates on the 31-channel HOG, slid over an image pyramid."""

import math
from collections.abc import Sequence

import numpy as np
from msgspec import structs
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor, nn

from hoglbp_torch import boxes as box
from hoglbp_torch.config import DetectorConfig
from hoglbp_torch.features.fhog import FHOG, PADDED
from hoglbp_torch.features.sliding import slide
from hoglbp_torch.features.warp import box_maps
from hoglbp_torch.learners.svm import LinearSVM
from hoglbp_torch.models.detector.photo import Photo
from hoglbp_torch.models.detector.pyramid import GUARD, Sheet, cut_tiles, pack
from hoglbp_torch.primitive import Backend

PROPOSAL_OVERLAP = 0.5  # looser than the final rule, to leave the verifier a choice
_SHEET_PIXELS, _TILE_SIDE = 2_000_000, 1400
_OVERHANG = 0.2  # the share of an object that may lie outside the image


class Templates(nn.Module):
    """One SVM output for each template. All share a window, centred on the object.

    Args:
        shapes: each template's object, as a width and height in the window's pixels.
    """

    def __init__(
        self, config: DetectorConfig, shapes: Sequence[Sequence[float]], backend: Backend
    ) -> None:
        super().__init__()
        self.settings, self.shapes = config.template, np.array(shapes, float)
        self.cell, self.fhog = self.settings.cell, FHOG(self.settings.cell, backend)
        columns, rows = np.ceil(self.shapes.max(axis=0) / self.cell - 0.25).astype(int).tolist()
        self.window = rows + 2 * self.settings.margin, columns + 2 * self.settings.margin
        self.svm = LinearSVM(math.prod(self.window) * PADDED, len(shapes), self.settings.C)

    @property
    def weights(self) -> Tensor:
        """T x rows x columns x 32."""
        return self.svm.weight.view(-1, *self.window, PADDED)

    @property
    def cut_size(self) -> tuple[int, int]:
        """The height and width in pixels of a window with its guard."""
        return (self.window[0] + 2 * GUARD) * self.cell, (self.window[1] + 2 * GUARD) * self.cell

    def nearest_shape(self, boxes: NDArray) -> NDArray:
        aspects, own = (np.log(each[:, 0] / each[:, 1]) for each in (box.sizes(boxes), self.shapes))
        return np.abs(aspects[:, None] - own).argmin(axis=1)

    def maps(self, boxes: NDArray) -> NDArray:
        """The windows that frame these objects at their templates' area, without stretching."""
        areas = box.sizes(boxes).prod(axis=1) / self.shapes[self.nearest_shape(boxes)].prod(axis=1)
        cuts = box.around(box.centres(boxes), np.sqrt(areas)[:, None] * self.cut_size[::-1])
        return box_maps(cuts, self.cut_size)

    def cut(self, photo: Photo, maps: NDArray) -> Tensor:
        return photo.mipmap(self.settings.colour).windows(maps, self.cut_size)

    def describe(self, windows: Tensor) -> Tensor:
        """The vectors that the SVM scores."""
        return self.fhog.cells(windows)[:, GUARD:-GUARD, GUARD:-GUARD].flatten(1)

    def scan(self, photo: Photo, search: DetectorConfig, floor: float) -> tuple[NDArray, NDArray]:
        """Every object box whose margin is above `floor`, with that margin."""
        width, height = self.shapes.max(axis=0).tolist()
        overhang = (
            self.window[0] / 2 - (0.5 - _OVERHANG) * height / self.cell,
            self.window[1] / 2 - (0.5 - _OVERHANG) * width / self.cell,
        )
        scales = self._scales(photo.size, search)
        tiles = cut_tiles(photo.size, scales, self.window, overhang, _TILE_SIDE // self.cell)
        sheets = pack(tiles, _SHEET_PIXELS // self.cell**2, search.step)
        found = [
            np.empty((0, 5)),
            *(self._scan(photo, each, search.step, floor) for each in sheets),
        ]
        boxes, margins = np.hsplit(np.concatenate(found), [4])
        return boxes, margins[:, 0]

    def explore(
        self, photo: Photo, search: DetectorConfig, dice: Generator, floor: float
    ) -> tuple[NDArray, NDArray]:
        """For training: the best few thousand windows, of a pyramid that differs each time."""
        native = min(self.shapes[:, 1].max(), 1.5 * search.smallest)  # enlarging shows little new
        smallest = max(search.smallest, native) / search.scale_step ** dice.random()
        boxes, margins = self.scan(
            photo, structs.replace(search, smallest=smallest, largest=0), floor
        )
        best = np.argsort(-margins)[:3000]
        return boxes[best], margins[best]

    def _scales(self, size: tuple[int, int], search: DetectorConfig) -> list[float]:
        """Image pixels to a cell at each level, for objects from `smallest` to `largest` high."""
        heights = self.shapes[:, 1]
        zoom = search.smallest / heights.max()
        most = (size[::-1] / self.shapes).min(axis=1).max() / (1 - _OVERHANG)
        if zoom > most * (1 - _OVERHANG):  # not even the smallest object fits
            return []
        if search.largest:
            most = min(most, search.largest / heights.min())
        levels = int(math.log(max(most / zoom, 1)) / -math.log(search.scale_step) + 1e-6) + 1
        return [float(self.cell * zoom / search.scale_step**level) for level in range(levels)]

    def _scan(self, photo: Photo, sheet: Sheet, step: int, floor: float) -> NDArray:
        tiles, corners = np.array(sheet.tiles), np.array(sheet.corners)
        scale, origin, extent = tiles[:, :1], tiles[:, 1:3], tiles[:, 3:].astype(int)
        maps = np.zeros((len(tiles), 2, 3))
        maps[:, [0, 1], [0, 1]], maps[:, :, 2] = scale / self.cell, scale * origin[:, ::-1]
        places = np.hstack([corners, extent]) * self.cell
        size = sheet.rows * self.cell, sheet.columns * self.cell
        canvas = photo.mipmap(self.settings.colour).mosaic(maps, places, size)
        scores = slide(self.fhog.cells(canvas[None]), self.weights, step, backend=self.fhog.backend)

        bias = self.svm.bias.cpu().numpy()
        sums = scores[0].cpu().numpy()
        hits = np.flatnonzero(sums > max(floor - bias.max(), 1e-3))  # a blank window sums to 0
        row, column, template = np.unravel_index(hits, sums.shape)
        margins, cells = sums.ravel()[hits] + bias[template], np.column_stack([row, column]) * step
        owners = np.full((sheet.rows, sheet.columns), -1, np.int16)
        last = corners + extent - GUARD - self.window
        for index, ((top, left), (bottom, right)) in enumerate(
            zip(corners + GUARD, last + 1, strict=True)
        ):
            owners[top:bottom, left:right] = index
        tile = owners[cells[:, 0], cells[:, 1]]
        centres = (cells - corners[tile] + origin[tile] + np.divide(self.window, 2)) * scale[tile]
        boxes = box.around(centres[:, ::-1], self.shapes[template] * scale[tile] / self.cell)
        return np.column_stack([boxes, margins])[(tile >= 0) & (margins > floor)]
