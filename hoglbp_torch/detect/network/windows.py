"""Training windows: squares cut from the scenes at random scales and tilts, with their boxes.

Many windows are cut at once. No shape depends on chance, so each change is made to a fixed share
of the windows, and their boxes are padded to one number.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hoglbp_torch.core import boxes as box
from hoglbp_torch.detect.method import TrainingJob
from hoglbp_torch.detect.network.draws import Draws
from hoglbp_torch.detect.network.grid_perceptron import COARSE
from hoglbp_torch.detect.network.painting import blended, put
from hoglbp_torch.detect.network.scales import Scales, size_of
from hoglbp_torch.detect.network.scene_table import IGNORED, PADDING
from hoglbp_torch.detect.network.views import ViewChooser, Views

_SURROUNDED_SHARE = 0.6  # of the windows, which get background around their scene if that is small
_OCCLUDED_SHARE = 0.2  # of the windows, which have a part painted over
_REFRAMED_SHARE = 0.1  # of the windows, in which the photo is made to end early
_FRAME_MARGINS = -0.12, 0.35  # from the object to such an edge, in shares of the object's side
_SHARP_RIM = 0.5  # the centres of a place's outer pixels are fully painted
_LEAST_DEPTH = 0.2  # perspective would send far boxes, which no window shows, to infinity

_PASTE_TRIES = 2
_CROPS_ONLY_PASTE = 0.7  # stands in for `augment.paste` if no scene has boxes
_DECOY_SHARE = 0.25  # of the pasted patches, which show background so that a seam is no clue
_LEARNT_IF_PASTED, _IGNORED_IF_PASTED = 0.7, 0.3  # the share of a box that lies in its patch
_HIDDEN_BY_PASTE, _HIDDEN_BY_PAINT = 0.25, 0.4  # the share of an object that may be covered

_WINDOW_BOXES = 128  # more objects of the network's sizes do not fit side by side in a window
_PATCH_BOXES = 8  # a patch that shows more is not pasted


class Windows(NamedTuple):
    pixels: Tensor  # N x C x side x side uint8
    boxes: Tensor  # N x K x 4
    labels: Tensor  # N x K: a class's number, IGNORED or PADDING
    has_objects: Tensor  # N: whether its scene has any, in the window or not


class Warps(NamedTuple):
    """How each of N views lies in its window.

    A point's offset from the view's centre is zoomed and turned to (x, y). Perspective then moves
    that to (x, y) / (1 + taper * y), which is the point's offset from the window's `middle`.
    """

    views: Views
    linear: Tensor  # N x 2 x 2: the zoom and the turn
    tapers: Tensor  # N
    middles: Tensor  # N x 2

    def moved(self, boxes: Tensor) -> Tensor:
        """N x K x 4 boxes of the scenes, in the windows. A box follows the ellipse inside it."""
        linear, tapers = self.linear[:, None], self.tapers[:, None]
        centres = _product(linear, box.centres(boxes) - self.views.centres[:, None])
        sides = _product(linear**2, box.sizes(boxes) ** 2).sqrt()
        turned = torch.cat([centres - sides / 2, centres + sides / 2], dim=2)
        top, middle, bottom = turned[..., 1], centres[..., 1], turned[..., 3]
        rows = torch.stack([middle, top, middle, bottom], dim=2)  # where each edge is measured
        depths = (1 + tapers[..., None] * rows).clamp(min=_LEAST_DEPTH)
        return turned / depths + self.middles.repeat(1, 2)[:, None]

    def maps(self, level_zooms: Tensor) -> Tensor:
        """N x 3 x 3 homographies from the windows to their scenes, zoomed by `level_zooms`."""
        # The columns of the map that undoes the zoom and the turn.
        a, b, c, d = self.linear.flatten(1).unbind(1)
        determinant = (a * d - b * c)[:, None]
        across = torch.stack([d, -c], dim=1) / determinant
        down = torch.stack([-b, a], dim=1) / determinant
        shift = -(across * self.middles[:, :1] + down * self.middles[:, 1:])

        # The last row undoes the perspective. It divides the others, so the centre is scaled by it.
        terms = [torch.zeros_like(a), -self.tapers, 1 + self.tapers * self.middles[:, 1]]
        last_row = torch.stack(terms, dim=1)[:, None]
        rows = torch.stack([across, down, shift], dim=2) + self.views.centres[..., None] * last_row
        return torch.cat([rows * level_zooms[:, None, None], last_row], dim=1)


def _product(matrices: Tensor, vectors: Tensor) -> Tensor:
    """As `@`, which is slow for 2 x 2 matrices, and which a GPU may round to ten bits."""
    return matrices[..., 0] * vectors[..., :1] + matrices[..., 1] * vectors[..., 1:]


def window_side(job: TrainingJob, scales: Scales) -> int:
    """A window holds a long object at the network's largest size, with some context."""
    boxes = np.vstack([scene.boxes for scene in job.scenes])
    length = scales.high * np.percentile(box.sizes(boxes).max(axis=1) / size_of(boxes), 75)
    return int(np.clip(round(1.3 * length / COARSE), 6, 12)) * COARSE


class WindowCutter:
    """Cuts windows with a random tilt, stretch, mirroring and perspective, and pastes into them."""

    def __init__(self, job: TrainingJob, chooser: ViewChooser) -> None:
        self.augment, self.backend = job.config.augment, job.backend
        self.chooser, self.cache, self.table = chooser, chooser.cache, chooser.table
        self.scales, self.side = chooser.scales, chooser.side
        self.paste_share = self.augment.paste if chooser.is_annotated.any() else _CROPS_ONLY_PASTE

    def __call__(self, views: Views, draws: Draws) -> Windows:
        count = len(views.zooms)
        warps = self._centred(views, draws)
        frames = self._frames(warps)
        shape = count, self.cache.channels, self.side, self.side
        pixels = views.zooms.new_zeros(shape, dtype=torch.uint8)  # black, as on a pyramid's sheet
        if self.chooser.is_empty.any():
            self._surround(pixels, frames, draws)
        pixels = self._paint(pixels, warps, frames)

        boxes, labels = self.table.annotations(views.scenes)
        has_objects = labels[:, 0] >= 0
        windows = Windows(pixels, *self._in_view(warps.moved(boxes), labels), has_objects)
        if self.paste_share:
            for _ in range(_PASTE_TRIES):
                windows = self._pasted(windows, draws)
        self._occlude(windows, draws)
        self._reframe(windows, frames, draws)
        return windows

    def _warps(self, views: Views, middles: Tensor, draws: Draws) -> Warps:
        augment, count = self.augment, len(middles)
        triangular = draws.shares(count) - draws.shares(count)
        tilts = triangular.sign() * triangular.abs() ** augment.rotation_power
        angles = tilts * math.radians(augment.tilt)
        stretches = (draws.uniform(-0.5, 0.5, count) * augment.stretch).exp()
        across, down = views.zooms * stretches, views.zooms / stretches
        if augment.turn:
            angles += draws.below(4, count) * (math.pi / 2)
        if augment.mirror:
            across = across.where(draws.chance(0.5, count), -across)
        cos, sin = angles.cos(), angles.sin()
        linear = torch.stack([cos * across, -sin * down, sin * across, cos * down], dim=1)
        tapers = draws.uniform(-0.2, 0.9, count) * draws.chance(augment.perspective, count)
        return Warps(views, linear.view(count, 2, 2), tapers / self.side, middles)

    def _centred(self, views: Views, draws: Draws) -> Warps:
        return self._warps(views, torch.full_like(views.centres, self.side / 2), draws)

    def _frames(self, warps: Warps) -> Tensor:
        """N x 4: the part of each window that its scene fills."""
        sizes = self.table.sizes[warps.views.scenes].float()
        whole = torch.cat([torch.zeros_like(sizes), sizes], dim=1)
        return warps.moved(whole[:, None])[:, 0].round().clamp(0, self.side)

    def _paint(
        self, pixels: Tensor, warps: Warps, places: Tensor, rims: Tensor | None = None
    ) -> Tensor:
        scenes, _, zooms = warps.views
        sources, level_zooms = self.cache.sources(scenes, zooms)
        rims = torch.full_like(zooms, _SHARP_RIM) if rims is None else rims
        arguments = self.cache.pixels, sources, warps.maps(level_zooms), places, rims
        return blended(pixels, *arguments, backend=self.backend)

    def _in_view(self, boxes: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """A crowded scene's boxes that matter most: those that show, at the network's sizes."""
        if labels.shape[1] <= _WINDOW_BOXES:
            return boxes, labels
        shown = box.areas(boxes.clamp(0, self.side)) * (labels != PADDING)
        is_taught = (self.scales.strengths(boxes) > 0) | (labels == IGNORED)
        ranks = shown + is_taught * (shown > 0) * self.side**2
        return _foremost(boxes, labels, ranks, _WINDOW_BOXES)

    def _surround(self, pixels: Tensor, frames: Tensor, draws: Draws) -> None:
        """Put background where a small scene is to lie, since black would teach nothing."""
        rows = draws.subset(_SURROUNDED_SHARE, len(pixels))
        views = self.chooser.anywhere(self.chooser.empty_scenes, draws, len(rows))
        warps = self._centred(views, draws)
        is_small = box.areas(frames[rows]) < 0.8 * self.side**2
        places = self._frames(warps) * is_small[:, None]
        put(pixels, rows, self._paint(pixels.index_select(0, rows), warps, places))

    def _pasted(self, windows: Windows, draws: Draws) -> Windows:
        """Blend a patch with an object from elsewhere into some windows."""
        chooser = self.chooser
        rows = draws.subset(self.paste_share, len(windows.pixels))
        count = len(rows)
        views, sides = chooser.on_objects(chooser.pasted_objects, draws, count)
        widest_rims = torch.where(self.table.is_crop[views.scenes], 0.15, 0.4)  # crops are tight
        rims = 2 + sides.amin(dim=1) * (0.03 + draws.shares(count) * (widest_rims - 0.03))
        places = self._random_places(sides + 2 * rims[:, None], draws)

        decoys = chooser.anywhere(chooser.whole_scenes, draws, count)
        views = decoys.where(draws.chance(_DECOY_SHARE, count), views)
        warps = self._warps(views, box.centres(places), draws)
        boxes, labels = self.table.annotations(views.scenes)
        boxes, labels = _in_patches(warps.moved(boxes), labels, places)

        is_shown = labels != PADDING
        is_pasted = is_shown.sum(dim=1) <= _PATCH_BOXES
        is_pasted &= _most_hidden(windows, rows, places) <= _HIDDEN_BY_PASTE
        under = windows.pixels.index_select(0, rows)
        over = self._paint(under, warps, places * is_pasted[:, None], rims)
        put(windows.pixels, rows, over)

        labels = labels.masked_fill(~is_pasted[:, None], PADDING)
        boxes, labels = _foremost(boxes, labels, is_shown.float(), _PATCH_BOXES)
        return _with_boxes(windows, rows, boxes, labels)

    def _occlude(self, windows: Windows, draws: Draws) -> None:
        """Paint a rectangle of a random colour over a part of some windows."""
        rows = draws.subset(_OCCLUDED_SHARE, len(windows.pixels))
        count = len(rows)
        places = self._random_places(draws.uniform(0.2, 0.8, count, 2) * self.scales.middle, draws)
        places *= _most_hidden(windows, rows, places)[:, None] <= _HIDDEN_BY_PAINT
        colours = draws.below(256, count, self.cache.channels, 1, 1).byte()
        occluded = colours.where(self._masks(places), windows.pixels.index_select(0, rows))
        put(windows.pixels, rows, occluded)

    def _reframe(self, windows: Windows, frames: Tensor, draws: Draws) -> None:
        """Crop some windows closely, as when an object touches the edge of a photo or fills it.

        Most are cropped around some other place, so that a tight frame is no clue.
        """
        rows = draws.subset(_REFRAMED_SHARE, len(windows.pixels))
        count = len(rows)
        boxes, labels = windows.boxes[rows], windows.labels[rows]
        shown = box.areas(boxes.clamp(0, self.side)) * self.scales.strengths(boxes)
        largest, index = shown.where(labels >= 0, 0).max(dim=1, keepdim=True)
        middles = frames[rows, :2] + draws.shares(count, 2) * box.sizes(frames[rows])
        sizes = self.scales.low * self.scales.span ** draws.shares(count, 1)
        halves = sizes * draws.uniform(0.4, 0.6, count, 2)
        decoys = torch.cat([middles - halves, middles + halves], dim=1)
        is_on_object = (largest > 0) & draws.chance(0.5, count)[:, None]
        objects = boxes.take_along_dim(index[..., None], dim=1)[:, 0].where(is_on_object, decoys)

        margins = draws.uniform(*_FRAME_MARGINS, count, 4) * box.sizes(objects).repeat(1, 2)
        is_far = draws.chance(0.5, count)[:, None] & (draws.shares(count, 4) < 0.6)  # some edges
        margins = margins.masked_fill(is_far, 2 * self.side)
        crops = torch.cat([objects[:, :2] - margins[:, :2], objects[:, 2:] + margins[:, 2:]], dim=1)
        put(windows.pixels, rows, windows.pixels.index_select(0, rows) * self._masks(crops))
        windows.boxes[rows], windows.labels[rows] = _in_patches(boxes, labels, crops)

    def _masks(self, places: Tensor) -> Tensor:
        """N x 1 x side x side: whether each pixel lies in its window's place."""
        line = torch.arange(self.side, device=places.device)
        is_within = (line >= places[:, :2, None]) & (line < places[:, 2:, None])  # N x 2 x side
        return is_within[:, 0, None, None, :] & is_within[:, 1, None, :, None]

    def _random_places(self, sides: Tensor, draws: Draws) -> Tensor:
        """Boxes of whole pixels inside the windows, with about these widths and heights."""
        sides = sides.round().clamp(max=self.side)
        corners = draws.below(self.side - sides + 1, *sides.shape)
        return torch.cat([corners, corners + sides], dim=1)


def _within(boxes: Tensor, places: Tensor) -> Tensor:
    """N x K x 4 boxes, clipped to one place in each window."""
    return boxes.clamp(places[:, None, :2].repeat(1, 1, 2), places[:, None, 2:].repeat(1, 1, 2))


def _most_hidden(windows: Windows, rows: Tensor, places: Tensor) -> Tensor:
    """For some windows, the largest share of an object that a place would hide."""
    boxes = windows.boxes[rows]
    hidden = box.areas(_within(boxes, places)) / box.areas(boxes)
    return hidden.where(windows.labels[rows] >= 0, 0).amax(dim=1)


def _in_patches(boxes: Tensor, labels: Tensor, places: Tensor) -> tuple[Tensor, Tensor]:
    """An object that a patch cuts off becomes an ignored region or, if little shows, nothing."""
    clipped = _within(boxes, places)
    shown = box.areas(clipped) / box.areas(boxes)
    is_object = labels >= 0
    is_learnt = is_object & (shown > _LEARNT_IF_PASTED)
    is_region = (labels == IGNORED) & (shown > 0)
    is_ignored = is_region | (is_object & (shown > _IGNORED_IF_PASTED))
    labels = labels.where(is_learnt, torch.where(is_ignored, IGNORED, PADDING))
    return boxes.where(is_learnt[..., None], clipped), labels


def _foremost(boxes: Tensor, labels: Tensor, ranks: Tensor, most: int) -> tuple[Tensor, Tensor]:
    """Each window's `most` boxes of the highest rank."""
    kept = ranks.topk(min(most, ranks.shape[1]), dim=1).indices
    return boxes.take_along_dim(kept[..., None], dim=1), labels.gather(1, kept)


def _with_boxes(windows: Windows, rows: Tensor, boxes: Tensor, labels: Tensor) -> Windows:
    """Give some windows more boxes, and the others padding."""
    shape = len(windows.labels), labels.shape[1]
    boxes = boxes.new_zeros(*shape, 4).index_put_((rows,), boxes)
    labels = labels.new_full(shape, PADDING).index_put_((rows,), labels)
    return windows._replace(
        boxes=torch.cat([windows.boxes, boxes], dim=1),
        labels=torch.cat([windows.labels, labels], dim=1),
    )
