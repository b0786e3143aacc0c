"""The second stage of a detector of model format 1. Such models still open, but none is trained."""

from typing import Any, NamedTuple, Self, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from hoglbp_torch.core import boxes as box
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.detect.detector_config import DetectorConfig
from hoglbp_torch.detect.proposals import Proposals
from hoglbp_torch.detect.pyramid import in_colours
from hoglbp_torch.detect.templates.bank import TemplateBank
from hoglbp_torch.detect.templates.linear_templates import BLANK, Templates, window_table
from hoglbp_torch.features.colour import YCbCr
from hoglbp_torch.features.fhog import FHOG, PADDED
from hoglbp_torch.features.lbp import BINS, LBP
from hoglbp_torch.features.warp import Mipmap, box_maps, turned

_USUAL_AREA = 500_000  # pixels; a larger image gets more proposals in proportion
_HOPELESS = -3  # a box with a logit this low gets no second look
_BATCH = 512


class VerifierSettings(NamedTuple):
    hidden: int  # units
    local: int  # units that look at 3 x 3 cells
    zoom: float  # its window's object over the templates'
    margin: int  # blocks of 2 x 2 cells, added to the window's height and width
    colour: bool
    template_weight: float  # of the templates' margin, where its own logit has 1
    proposals: int  # how many with a margin below 0 it looks at
    cell: int


class VerifiedBank(TemplateBank):
    """One class's templates, whose boxes a `Verifier` scores again and corrects.

    Its boxes are float64 arrays until the end, as they were in format 1. In float32, boxes on the
    very edge of suppression and some pixels of their windows round the other way, and scores move.
    """

    can_batch = can_export = False

    @staticmethod
    def is_stored_in(facts: dict[str, Any]) -> bool:
        return any(own.get("verifier") for own in facts.get("banks", []))

    @classmethod
    def from_facts(cls, config: DetectorConfig, facts: dict[str, Any], backend: Backend) -> Self:
        bank = super().from_facts(config, facts, backend)
        [templates] = bank.by_class
        settings = VerifierSettings(**facts["banks"][0]["verifier"])
        # Model files hold its weights among those of the templates.
        templates.add_module("verifier", Verifier(templates.shapes, settings, backend))
        return bank

    @property
    def verifier(self) -> "Verifier":
        return cast(Verifier, self.get_submodule("0.verifier"))

    def facts(self) -> dict[str, Any]:
        [templates] = self.by_class
        return {"banks": [templates.facts() | {"verifier": self.verifier.settings._asdict()}]}

    def propose(
        self, images: Tensor, config: DetectorConfig, threshold: float, capacity: int | None
    ) -> Proposals:
        [templates] = self.by_class
        size, backend = (images.shape[2], images.shape[3]), templates.backend
        mipmaps = {
            colour: Mipmap(in_colours(images, colour, backend)[0], backend)
            for colour in {False, config.template.colour, self.verifier.settings.colour}
        }
        boxes, logits = _first_stage(templates, mipmaps[config.template.colour], size, config)
        if len(boxes):
            area, mirror = size[0] * size[1], bool(config.augment.mirror)
            boxes, logits = self.verifier.verify(mipmaps, area, boxes, logits, mirror)
        corners = torch.from_numpy(boxes).float()[None]
        scores = torch.from_numpy(logits + templates.offset).sigmoid().float()[None]
        return Proposals(corners, scores, torch.zeros_like(scores).long(), torch.tensor([True]))


def _first_stage(
    templates: Templates, mipmap: Mipmap, size: tuple[int, int], config: DetectorConfig
) -> tuple[NDArray, NDArray]:
    """The boxes whose margins are above the floor, and those margins."""
    bias = templates.svm.bias.cpu().numpy()
    boxes, margins = [np.empty((0, 4))], [np.empty(0)]
    for sheet in templates.lay_out(size, config):
        maps = templates.weighted_sums(sheet.paint(mipmap)[None], config.step)
        sums = maps.view(-1, len(bias)).cpu().numpy()
        centres, scales = np.hsplit(window_table(sheet, templates.window, config.step, float), [2])
        is_found = (sums + bias > config.template.floor) & (sums > BLANK) & (scales > 0)
        places, shapes = np.nonzero(is_found)
        sizes = templates.shapes[shapes] * scales[places] / templates.cell
        boxes.append(box.around(centres[places], sizes))
        margins.append(sums[places, shapes] + bias[shapes])
    return np.concatenate(boxes), np.concatenate(margins)


class Verifier(nn.Module):
    """A perceptron on the HOG, LBP and colour of a box, which gives a logit and a correction."""

    mean: Tensor

    def __init__(self, shapes: NDArray, settings: VerifierSettings, backend: Backend) -> None:
        super().__init__()
        self.settings = settings
        self.shape = np.exp(np.log(shapes).mean(axis=0)) * settings.zoom
        cell = settings.cell
        blocks = [max(round(side / cell / 2), 1) + settings.margin for side in self.shape]
        self.grid = 2 * blocks[1], 2 * blocks[0]  # an LBP block is two cells wide
        self.cut_size = self.grid[0] * cell, self.grid[1] * cell
        self.fhog = FHOG(cell, backend)
        self.lbp = LBP(2 * cell, root=True, backend=backend)

        cells = self.grid[0] * self.grid[1]
        others = cells // 4 * BINS  # the inputs besides HOG
        if settings.colour:
            others += cells * 2
        pooled = cells // 4 * settings.local
        self.local = nn.utils.skip_init(nn.Linear, 9 * PADDED, settings.local)
        self.hidden = nn.utils.skip_init(nn.Linear, pooled + others, settings.hidden)
        self.output = nn.utils.skip_init(nn.Linear, settings.hidden, 1 + 4)
        self.register_buffer("mean", torch.zeros(cells * PADDED + others))

    def verify(
        self, mipmaps: dict[bool, Mipmap], area: int, boxes: NDArray, margins: NDArray, mirror: bool
    ) -> tuple[NDArray, NDArray]:
        """The better boxes, corrected, each with the weighted mean of both stages' logits.

        `mipmaps` holds the image in grey under False, and in colour under True.
        """
        from hoglbp_torch.kernels.suppression_kernels import suppress  # this loads Numba

        kept = suppress(boxes, margins, overlap=0.5)
        # Only boxes with a margin below 0 are rationed, so that a crowd is not cut short.
        ration = round(self.settings.proposals * max(1, area / _USUAL_AREA))
        kept = kept[: ration + np.count_nonzero(margins[kept] > 0)]
        margins = margins[kept]
        boxes, logits = self._look(mipmaps, boxes[kept], mirror=False)

        # One object's corrected boxes coincide. The best of them gets a second look.
        weight = self.settings.template_weight
        kept = suppress(boxes, logits + weight * margins, overlap=0.6)
        boxes, logits, margins = boxes[kept], logits[kept], margins[kept]
        again = logits > _HOPELESS
        if again.any():
            boxes[again], logits[again] = self._look(mipmaps, boxes[again], mirror)
        return boxes, (logits + weight * margins) / (1 + weight)

    def _look(
        self, mipmaps: dict[bool, Mipmap], boxes: NDArray, mirror: bool
    ) -> tuple[NDArray, NDArray]:
        """The corrected boxes and their logits. With `mirror`, both views are averaged."""
        cuts = box.around(box.centres(boxes), box.sizes(boxes) * self.cut_size[::-1] / self.shape)
        maps = box_maps(cuts, self.cut_size)
        if mirror:
            maps = np.concatenate([maps, turned(maps, self.cut_size, np.ones(len(maps)))])
        batches = np.array_split(maps, len(maps) // _BATCH + 1)
        joined = torch.cat([self(self._describe(mipmaps, batch)) for batch in batches])
        outputs = joined.cpu().double().numpy()
        if mirror:  # a mirrored view's shift in x points the other way
            outputs = (outputs[: len(boxes)] + outputs[len(boxes) :] * [1, -1, 1, 1, 1]) / 2
        corrections = (outputs[:, 1:] * 0.1).clip(-0.5, 0.5)  # the outputs count tenths of a box
        return box.corrected(boxes, corrections), outputs[:, 0]

    def _describe(self, mipmaps: dict[bool, Mipmap], maps: NDArray) -> Tensor:
        windows = mipmaps[False].windows(maps, self.cut_size)
        cells = self.fhog.cells(windows)
        # HOG and LBP are blind to brightness and colour, so those are added for each cell.
        cell = self.settings.cell
        coarse = mipmaps[self.settings.colour].windows(maps * [cell, cell, 1], self.grid)
        luma, chroma = YCbCr()(coarse).tensor_split([1], dim=1)
        luma = luma[:, 0] - luma.mean(dim=(2, 3), keepdim=True)[:, 0]
        cells[..., -1] = luma / (5 * luma.abs().mean(dim=(1, 2), keepdim=True) + 20)
        parts = [cells.flatten(1), self.lbp(windows)]
        if self.settings.colour:
            parts.append((chroma.flatten(1) - 128) / 25)
        return torch.cat(parts, dim=1)

    def forward(self, vectors: Tensor) -> Tensor:
        hog_length = self.grid[0] * self.grid[1] * PADDED
        cells, others = (vectors - self.mean).tensor_split([hog_length], dim=1)
        cells = cells.unflatten(1, (*self.grid, PADDED)).contiguous().permute(0, 3, 1, 2)
        filters = 3 * self.local.weight.unflatten(1, (3, 3, -1)).permute(0, 3, 1, 2)
        responses = functional.conv2d(cells, filters, self.local.bias, padding=1)
        pooled = functional.max_pool2d(responses, 2).relu().permute(0, 2, 3, 1).flatten(1)
        return self.output(self.hidden(torch.cat([pooled, others], dim=1)).relu())
