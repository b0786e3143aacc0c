"""One class's linear templates on the 31-channel HOG, slid over an image pyramid."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn

from hoglbp_torch.core import boxes as box
from hoglbp_torch.core.devices import constant
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.detect.detector_config import DetectorConfig, TemplateSettings
from hoglbp_torch.detect.proposals import Proposals, pick
from hoglbp_torch.detect.pyramid import Sheet, Span, Tile, cut_spans, round_up
from hoglbp_torch.features.fhog import FHOG, PADDED, window_scores
from hoglbp_torch.features.pixels import check_images
from hoglbp_torch.features.warp import Mipmap, box_maps
from hoglbp_torch.learners.svm import LinearSVM
from hoglbp_torch.pictures import drawing
from hoglbp_torch.pictures.feature_pictures import strokes

BLANK = 1e-3  # a window whose weighted sum is no higher shows no edges, and gives no box
_GUARD = 1  # cells around a window or a tile that only feed its features
_OVERHANG = 0.2  # the share of an object that may lie outside the image
_SHEET_PIXELS = 2_000_000
_TILE_SIDE = 1400  # pixels
_SHEET_WIDTHS = (1, 1.35, 1.6, 2)  # those that packing tries, over the widest tile's


class Templates(nn.Module):
    """An SVM with an output for each template. All share one window, centred on the object.

    Args:
        shapes: each template's object, as a width and height in the window's pixels.
        smallest: the least height to look for, unless a config says otherwise.
        offset: added to a margin to make its score's logit.
    """

    def __init__(
        self,
        settings: TemplateSettings,
        backend: Backend,
        shapes: Sequence[Sequence[float]],
        cell: int,
        smallest: int,
        offset: float = 0.0,
    ) -> None:
        super().__init__()
        self.backend = backend
        self.shapes = np.array(shapes, float)
        self.cell, self.smallest, self.offset = cell, smallest, offset
        # An object may reach a quarter of a cell into the margin.
        columns, rows = np.ceil(self.shapes.max(axis=0) / cell - 0.25).astype(int).tolist()
        self.window = rows + 2 * settings.margin, columns + 2 * settings.margin
        self.fhog = FHOG(cell, backend)
        self.svm = LinearSVM(math.prod(self.window) * PADDED, len(shapes), settings.C)

    def facts(self) -> dict[str, Any]:
        sizes = {"shapes": self.shapes.tolist(), "cell": self.cell, "smallest": self.smallest}
        return sizes | {"offset": self.offset}

    @property
    def weights(self) -> Tensor:
        """T x rows x columns x 32."""
        return self.svm.weight.view(-1, *self.window, PADDED)

    @property
    def height(self) -> float:
        """The height of the tallest template's object, in pixels."""
        return self.shapes[:, 1].max()

    @property
    def cut_size(self) -> tuple[int, int]:
        """The height and width in pixels of a window with its guard."""
        return (self.window[0] + 2 * _GUARD) * self.cell, (self.window[1] + 2 * _GUARD) * self.cell

    def nearest_shape(self, boxes: NDArray) -> NDArray:
        """For each box, the first template whose aspect is nearest to the box's."""
        aspects = np.log(np.divide(*box.sizes(boxes).T))
        return np.abs(aspects[:, None] - np.log(np.divide(*self.shapes.T))).argmin(axis=1)

    def maps(self, boxes: NDArray) -> NDArray:
        """The maps of windows that frame these objects at their templates' area, unstretched."""
        areas = box.areas(boxes) / self.shapes[self.nearest_shape(boxes)].prod(axis=1)
        cuts = box.around(box.centres(boxes), np.sqrt(areas)[:, None] * self.cut_size[::-1])
        return box_maps(cuts, self.cut_size)

    def describe(self, windows: Tensor) -> Tensor:
        """The vectors that the SVM scores, for windows of `cut_size`."""
        return self.fhog.cells(windows)[:, _GUARD:-_GUARD, _GUARD:-_GUARD].flatten(1)

    def forward(self, images: Tensor) -> Tensor:
        """N x T x rows x columns: each template's margin in each window, at this one scale."""
        check_images(images, max(self.window) * self.cell)
        return (self.weighted_sums(images, step=1) + self.svm.bias).permute(0, 3, 1, 2)

    def weighted_sums(self, images: Tensor, step: int) -> Tensor:
        """N x rows x columns x T: the margins without their bias."""
        return window_scores(self.fhog.cells(images), self.weights, step, backend=self.backend)

    def scan(
        self, mipmap: Mipmap, sheet: Sheet, step: int, floor: float, capacity: int | None
    ) -> Proposals:
        """A sheet's boxes whose margins are above `floor`. Their scores are the excess."""
        canvas = sheet.paint(mipmap)
        sums = self.weighted_sums(canvas.view(-1, *canvas.shape[-3:]), step)
        table = _window_table(sums, sheet, self.window, step)
        is_in_tile = table[:, 2].view(*sums.shape[1:3], 1) > 0
        excess = (sums - (floor - self.svm.bias)) * (is_in_tile & (sums > BLANK))

        places, templates, is_real, is_complete = pick(excess, capacity)
        centres, scales = table[places].split(2, dim=2)
        half_shapes = _as_table(sums, *self.shapes.ravel() / (2 * self.cell)).view(-1, 2)
        halves = half_shapes[templates] * scales
        boxes = torch.cat([centres - halves, centres + halves], dim=2)
        scores = excess.flatten(1).gather(1, places * len(self.shapes) + templates) * is_real
        return Proposals(boxes, scores, torch.zeros_like(templates), is_complete)

    def lay_out(
        self, size: tuple[int, int], config: DetectorConfig, smallest: float | None = None
    ) -> Iterator[Sheet]:
        """The sheets for an image of this height and width.

        They suit the heights that the config asks for or, given `smallest`, all from that one up.
        """
        largest = None
        if smallest is None:
            smallest = self.smallest if config.smallest == "auto" else config.smallest
            largest = config.largest
        width, height = self.shapes.max(axis=0).tolist()
        tiles = [
            Tile(scale, rows, columns)
            for scale in self._scales(size, smallest, largest, config.level_ratio)
            for rows in self._spans(size[0] / scale, self.window[0], height)
            for columns in self._spans(size[1] / scale, self.window[1], width)
        ]
        return _packed(tiles, self.cell, config.step)

    def _scales(
        self, size: tuple[int, int], smallest: float, largest: float | None, ratio: float
    ) -> list[float]:
        """Each level's image pixels to a cell, for objects from `smallest` to `largest` high."""
        # These are an object's size in the image over its size in the window.
        least = smallest / self.height
        fitting = (size[::-1] / self.shapes).min(axis=1).max()
        if least > fitting:
            return []
        most = fitting / (1 - _OVERHANG)
        if largest:
            most = min(most, largest / self.shapes[:, 1].min())
        levels = int(math.log(max(most / least, 1)) / -math.log(ratio) + 1e-6) + 1
        return [float(self.cell * least / ratio**level) for level in range(levels)]

    def _spans(self, length: float, window: int, object_pixels: float) -> list[Span]:
        """Along one axis of a level, spans that hold every window once. Lengths are in cells."""
        overhang = window / 2 - (0.5 - _OVERHANG) * object_pixels / self.cell
        positions = math.ceil(length + 2 * overhang - window) + 1
        if positions < 1:
            return []
        first = (length - window - positions + 1) / 2  # centred, so that no side is favoured
        return cut_spans(positions, _TILE_SIDE // self.cell, _GUARD, window - 1 + _GUARD, first)

    def picture(self) -> Image.Image:
        """The edges that count for each template, with signed and unsigned weights added up."""
        forward, backward, unsigned = self.weights.cpu()[..., :27].split(9, dim=-1)
        return drawing.sheet([strokes(each, 28) for each in forward + backward + 2 * unsigned])


def window_table(
    sheet: Sheet, window: tuple[int, int], step: int, dtype: type = np.float32
) -> NDArray:
    """A row for each window of a sheet: its centre's x and y in the image, and its tile's scale.

    The scale is 0 for a window that does not lie in one tile.
    """
    shape = (sheet.height - window[0]) // step + 1, (sheet.width - window[1]) // step + 1
    table: NDArray = np.zeros((*shape, 3), dtype)
    for tile in sheet.tiles:
        rows, columns = tile.places(step)
        ys = np.arange(rows.start, rows.stop)[:, None] * step - tile.top
        xs = np.arange(columns.start, columns.stop) * step - tile.left
        table[rows, columns, 0] = (xs + tile.columns.start + window[1] / 2) * tile.scale
        table[rows, columns, 1] = (ys + tile.rows.start + window[0] / 2) * tile.scale
        table[rows, columns, 2] = tile.scale
    return table.reshape(-1, 3)


_window_table = constant(window_table)


@constant
def _as_table(*values: float) -> NDArray:
    return np.array(values, np.float32)


def _packed(tiles: list[Tile], cell: int, step: int) -> Iterator[Sheet]:
    """Pack tiles on sheets of about `_SHEET_PIXELS`, each as tightly as a few tries allow."""
    while tiles:
        areas = np.cumsum([tile.rows.length * tile.columns.length for tile in tiles])
        count = np.searchsorted(areas, _SHEET_PIXELS // cell**2) + 1
        batch, tiles = sorted(tiles[:count], key=lambda tile: -tile.rows.length), tiles[count:]
        widest = max(tile.columns.length for tile in batch)
        tries = (_shelved(batch, round(widest * wider), cell, step) for wider in _SHEET_WIDTHS)
        yield min(tries, key=lambda sheet: sheet.height * sheet.width)


class _Gap(NamedTuple):
    top: int
    left: int
    height: int
    width: int


def _shelved(tiles: list[Tile], shelf_width: int, cell: int, step: int) -> Sheet:
    """Put each tile, tallest first, in the first gap that takes it, or else on a new shelf."""
    start = -_GUARD % step  # so that each tile's first window falls on a multiple of `step`
    gaps: list[_Gap] = []
    placed = []
    bottom, right = start, 0
    for scale, rows, columns, _, _ in tiles:
        height, width = round_up(rows.length, step), round_up(columns.length, step)
        for gap in gaps:
            if gap.height >= height and gap.width >= width:
                gaps.remove(gap)
                break
        else:
            gap = _Gap(bottom, start, height, shelf_width + step)
            bottom += height
        gaps.append(_Gap(gap.top, gap.left + width, height, gap.width - width))
        gaps.append(_Gap(gap.top + height, gap.left, gap.height - height, gap.width))
        placed.append(Tile(scale, rows, columns, gap.top, gap.left))
        right = max(right, gap.left + width)
    return Sheet(tuple(placed), bottom, right, cell)
