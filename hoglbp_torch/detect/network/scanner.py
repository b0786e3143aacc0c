"""The network as a detector's method: slide it over an image pyramid, and read off boxes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor
from torch.nn import functional

from hoglbp_torch.core.devices import constant
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.data.names import Label
from hoglbp_torch.detect.augmentation import with_background
from hoglbp_torch.detect.detector_config import DetectorConfig
from hoglbp_torch.detect.method import MOST_ZOOM, Method, Start, TrainingJob, least_logit
from hoglbp_torch.detect.network.completion import with_missing_boxes
from hoglbp_torch.detect.network.grid_perceptron import COARSE, STRIDE, CellFeatures, GridPerceptron
from hoglbp_torch.detect.network.network_fitting import train_network
from hoglbp_torch.detect.network.scales import Scales, choose_scales, size_of
from hoglbp_torch.detect.network.schedule import usual_steps
from hoglbp_torch.detect.network.size_prior import SizePrior
from hoglbp_torch.detect.network.thresholds import choose_thresholds
from hoglbp_torch.detect.proposals import Proposals, pick
from hoglbp_torch.detect.pyramid import Sheet, Span, Tile, cut_spans, in_colours, round_up
from hoglbp_torch.features.pixels import check_images
from hoglbp_torch.features.warp import Mipmap
from hoglbp_torch.pictures.feature_pictures import heat_picture
from hoglbp_torch.task.model import Explanation

_LARGEST_ALLOWANCE = 1.1  # a box may be so much higher than `config.largest`
_PENALTY_FREE_AREA = 500_000  # pixels; in a larger level, `config.caution` lowers the scores
_SMALL_LEVEL = 400_000  # pixels; a level up to this area shares its sheet
_TILE_SIDE = 1280
_CONTEXT = 96  # the pixels of its neighbours that a tile's places can see
_GPU_SAVING_A_STEP = 0.015  # seconds of a CPU thread


class Scanner(Method):
    """N x C x H x W images to N x (classes + 4) x H/8 x W/8 maps, at their own scale.

    Each place has a logit for each class, and then a box. The box is its centre's offset from the
    place's, in strides, and the logarithms of its width and height over `scales.middle`.
    """

    decoded_bytes = 40_000_000  # enough for a small data set; `SceneCache` serves a large one
    gpu_saving_a_megapixel = 0.015

    def __init__(
        self,
        config: DetectorConfig,
        classes: int,
        scales: Scales,
        size_prior: SizePrior,
        backend: Backend,
    ) -> None:
        super().__init__()
        self.scales, self.size_prior, self.backend = scales, size_prior, backend
        self.features = CellFeatures(config.network, backend)
        self.perceptron = GridPerceptron(self.features.channels, classes, config.network, backend)

    @classmethod
    def fit(cls, job: TrainingJob) -> Self:
        scales = choose_scales(job.config, job.scenes)
        job = replace(job, scenes=with_background(job.scenes, job.config.seed))
        if not job.config.complete_boxes:
            job = with_missing_boxes(job, partial(cls._trained, scales))
        scanner = cls._trained(scales, job)
        logits = choose_thresholds(scanner, scales, job)
        with torch.no_grad():  # move each class's threshold to a score of 0.5
            scanner.perceptron.bias[:-4] -= torch.from_numpy(logits).float().to(job.device)
        return scanner

    @classmethod
    def _trained(cls, scales: Scales, job: TrainingJob) -> Self:
        config = job.config
        size_prior = SizePrior.of(job.scenes)
        scanner = cls(config, len(job.classes), scales, size_prior, job.backend).to(job.device)
        if config.smallest != "auto" and config.smallest < scanner.least_height:
            raise InputError(f"smallest must be at least {math.ceil(scanner.least_height)} pixels")
        if job.start:
            scanner._take_over(job.start, job.classes)
        train_network(scanner, scanner.features, scanner.perceptron, scales, job)
        return scanner.eval()

    @torch.no_grad()
    def _take_over(self, start: Start, classes: list[Label]) -> None:
        """Copy another network's weights. A new class starts as the mean of the old ones."""
        other = start.method
        assert isinstance(other, Scanner)
        weights = other.perceptron.state_dict()
        rows = {str(name): row for row, name in enumerate(start.classes)}
        for key in "weight", "bias":
            old_classes, boxes = weights[key].split([len(rows), 4])
            choices = torch.cat([old_classes, old_classes.mean(dim=0, keepdim=True)])
            new_classes = choices[[rows.get(str(name), len(rows)) for name in classes]]
            weights[key] = torch.cat([new_classes, boxes])
        weights["bias"][-2:] += math.log(other.scales.middle / self.scales.middle)
        self.perceptron.load_state_dict(weights)

    @classmethod
    def from_facts(cls, config: DetectorConfig, facts: dict[str, Any], backend: Backend) -> Self:
        size_prior = SizePrior(**{key: tuple(each) for key, each in facts["size_prior"].items()})
        return cls(config, len(facts["classes"]), Scales(**facts["scales"]), size_prior, backend)

    def facts(self) -> dict[str, Any]:
        return {"scales": self.scales._asdict(), "size_prior": self.size_prior._asdict()}

    @property
    def smallest(self) -> float:
        return self.scales.smallest * self.scales.tallness

    @property
    def least_height(self) -> float:
        return self.scales.low * self.scales.tallness / MOST_ZOOM

    @classmethod
    def training_work(cls, config: DetectorConfig, boxes: int) -> float:
        return usual_steps(config.network, boxes) * config.network.effort * _GPU_SAVING_A_STEP

    def forward(self, images: Tensor) -> Tensor:
        check_images(images)
        height, width = images.shape[2:]
        padded = functional.pad(images, (0, -width % COARSE, 0, -height % COARSE))
        outputs = self.perceptron(self.features(padded))
        return outputs[:, : -(-height // STRIDE), : -(-width // STRIDE)].permute(0, 3, 1, 2)

    def propose(
        self, images: Tensor, config: DetectorConfig, threshold: float, capacity: int | None
    ) -> Proposals:
        count, _, height, width = images.shape
        settings = height * width, config.caution, config.network.floor, threshold
        parts = [
            self._read_boxes(outputs, _place_table(outputs, sheet, *settings), capacity)
            for sheet, outputs in self._scan(images, config)
        ]
        largest = _LARGEST_ALLOWANCE * config.largest if config.largest else None
        return Proposals.joined(parts, count, images.device).clipped(height, width, largest)

    def _scan(self, images: Tensor, config: DetectorConfig) -> Iterator[tuple[Sheet, Tensor]]:
        """Each sheet of the pyramid, with its N x rows x columns x (classes + 4) outputs."""
        size = images.shape[2], images.shape[3]
        mipmap = Mipmap(in_colours(images, self.features.colour, self.backend), self.backend)
        for sheet in lay_out(size, self._zooms(size, config)):
            yield sheet, self.perceptron(self.features(sheet.paint(mipmap)))

    def _zooms(self, size: tuple[int, int], config: DetectorConfig) -> list[float]:
        """Each level's zoom, until an object as large as the image is small for the network."""
        scales = self.scales
        least = scales.smallest if config.smallest == "auto" else config.smallest / scales.tallness
        zooms = [scales.low / least]
        if max(size) * zooms[0] < scales.low / 2:  # the image is far smaller than any object
            return []
        [largest] = size_of(np.array([[0, 0, *size]]))
        if config.largest:
            largest = min(largest, config.largest / scales.tallness)
        while largest * zooms[-1] > scales.last:
            zooms.append(zooms[-1] * config.level_ratio)
        return zooms

    def _read_boxes(self, outputs: Tensor, table: Tensor, capacity: int | None) -> Proposals:
        """A sheet's boxes, in the image's pixels."""
        _, rows, columns, channels = outputs.shape
        min_logits = table[:, -1].view(rows, columns, 1)
        places, labels, is_real, is_complete = pick(outputs[..., :-4] - min_logits, capacity)
        picked = outputs.flatten(1, 2).gather(1, places[..., None].expand(-1, -1, channels))
        offsets, zooms, logit_penalties, _ = table[places].split([4, 1, 1, 1], dim=2)
        boxes = (self.scales.boxes(picked, places // columns, places % columns) + offsets) / zooms
        if self.size_prior.means:
            logit_penalties = logit_penalties + self.size_prior.penalties(boxes, labels)
        scores = (picked.gather(2, labels[..., None]) - logit_penalties).sigmoid()[..., 0]
        return Proposals(boxes, scores * is_real, labels, is_complete)

    @torch.no_grad()
    def explain(self, image: Tensor, classes: list[Label], config: DetectorConfig) -> Explanation:
        """A heat map of the best score at each place, over all classes and levels."""
        heat = np.zeros(image.shape[1:], np.float32)
        for sheet, outputs in self._scan(image[None], config):
            scores = Image.fromarray(outputs[0, ..., :-4].amax(dim=2).sigmoid().cpu().numpy())
            for scale, rows, columns, top, left in sheet.tiles:
                own = np.array([columns.own.start, rows.own.start, columns.own.stop, rows.own.stop])
                in_level = own + [columns.start, rows.start] * 2
                x1, y1, x2, y2 = (in_level * scale).round().astype(int)
                area = heat[y1:y2, x1:x2]
                if area.size:
                    in_map = tuple((own + [left, top] * 2) / STRIDE)
                    enlarged = scores.resize(area.shape[::-1], Image.Resampling.BILINEAR, in_map)
                    np.maximum(area, np.asarray(enlarged), out=area)
        return {"Where it sees the centre of an object": {"": heat_picture(image, heat)}}


@constant
def _place_table(
    sheet: Sheet, area: int, caution: float, floor: float, threshold: float
) -> NDArray:
    """A row for each place of the network's outputs, which turns its box into one in the image.

    A row holds a box's `offset` (4 values) from the sheet to its level, the level's `zoom`, the
    `logit_penalty` for the level's size, and the `min_logit` at which the place gives a box.
    """
    owners = np.full((sheet.height // STRIDE, sheet.width // STRIDE), -1)
    rows = []
    for index, tile in enumerate(sheet.tiles):
        owners[tile.places(STRIDE)] = index
        offset = [tile.columns.start - tile.left, tile.rows.start - tile.top] * 2
        zoom = 1 / tile.scale
        logit_penalty = caution * math.log(max(area * zoom**2 / _PENALTY_FREE_AREA, 1))
        min_logit = max(math.log(floor / (1 - floor)), least_logit(threshold) + logit_penalty)
        rows.append([*offset, zoom, logit_penalty, min_logit])
    between_tiles = [0, 0, 0, 0, 1, 0, 1e9]  # no logit is high enough there
    return np.array([*rows, between_tiles], np.float32).take(owners.ravel(), axis=0)


def lay_out(size: tuple[int, int], zooms: Sequence[float]) -> Iterator[Sheet]:
    """The sheets for an image of this height and width. The zooms must fall."""
    small: list[Tile] = []
    for zoom in zooms:
        height, width = (max(round(side * zoom), 1) for side in size)
        if height * width > _SMALL_LEVEL:
            for rows, columns in product(_spans(height), _spans(width)):
                yield _sheet_of([Tile(1 / zoom, rows, columns)])
        else:
            rows, columns = Span(0, height, range(height)), Span(0, width, range(width))
            small.append(Tile(1 / zoom, rows, columns, *_next_corner(small, height, width)))
    if small:
        yield _sheet_of(small)


def _spans(length: int) -> list[Span]:
    spans = cut_spans(length, _TILE_SIDE, _CONTEXT, _CONTEXT, multiple=COARSE)
    return [span.clipped(length) for span in spans]


def _sheet_of(tiles: list[Tile]) -> Sheet:
    """The least sheet that holds these tiles in whole places of the deepest layers."""
    height = round_up(max(tile.bottom for tile in tiles), COARSE)
    width = round_up(max(tile.right for tile in tiles), COARSE)
    return Sheet(tuple(tiles), height, width)


def _next_corner(placed: list[Tile], height: int, width: int) -> tuple[int, int]:
    """A level's top and left: beside or below the last if it fits there, or in a new column."""
    if not placed:
        return 0, 0

    def after(edge: int) -> int:
        return round_up(edge + STRIDE, COARSE)

    sheet = _sheet_of(placed)
    column = max(tile.left for tile in placed if tile.top == 0)
    beside = placed[-1].top, after(placed[-1].right)
    below = after(max(tile.bottom for tile in placed if tile.left >= column)), column
    for top, left in beside, below:
        if top + height <= sheet.height and left + width <= sheet.width:
            return top, left
    return 0, after(max(tile.right for tile in placed))
