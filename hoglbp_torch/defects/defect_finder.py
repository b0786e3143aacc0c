"""The defect finder: from a photo of a part to a verdict, a heat map and boxes."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from hoglbp_torch.core.configs import as_config
from hoglbp_torch.core.devices import without_autocast
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.progress import Progress, log, silent
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.core.text import count_notes
from hoglbp_torch.data.groups import Groups, group_numbers
from hoglbp_torch.data.images import name_of, to_pil
from hoglbp_torch.data.inputs import Picture, Pictures, as_sequence, files_in, is_file
from hoglbp_torch.data.items import Reader
from hoglbp_torch.data.parts import GOOD, Inspected
from hoglbp_torch.data.scaling import training_range
from hoglbp_torch.defects.defect_config import DefectConfig
from hoglbp_torch.defects.defect_fitting import Fitting
from hoglbp_torch.defects.defect_network import DefectNetwork
from hoglbp_torch.defects.findings import AT_THE_LIMIT, DEFECT, Findings, as_score, heat_legend
from hoglbp_torch.pictures import drawing
from hoglbp_torch.task.model import Explanation, Model, alike_batches

_FEW_PARTS = 20
_SUSPECT = 0.57  # a held-out part with this score is a third beyond the limit
_SECONDS_A_PIXEL = 3e-7  # of the working size, by the definitions
_SECONDS_A_GPU_SAVES = 3e-8  # likewise, with the kernels
_LEAST_EXPLAINED = 400  # pixels along the longer side of a heat map


class DefectFinder(Model[Findings]):
    """Learns from good parts alone, and finds where another differs. Its results are `Findings`.

    Args:
        config: a config's name or file, or a result of `read_config`.
        backend: "torch" turns the compiled kernels off.

    Attributes:
        network: after `fit`, takes N x C x H x W images to coarse maps of distances, in which 1 is
            the threshold.
        held_out: after `fit`, the scores of up to 200 training parts by their places in its list.
            Each comes from a network that had not seen the part.
    """

    sample = Inspected
    config: DefectConfig
    network: DefectNetwork
    held_out: dict[int, float]

    def __init__(
        self, config: DefectConfig | str | Path = "defects", backend: Backend = "auto"
    ) -> None:
        super().__init__(as_config(DefectConfig, config), backend)
        self.classes = [GOOD, DEFECT]

    def fit(
        self,
        images: Pictures | str | Path,
        progress: Progress = silent,
        groups: Groups | None = None,
    ) -> Self:
        """Learn from good parts, afresh.

        Args:
            images: a folder, or a list of paths, images or the samples of a data set.
            groups: each image's group, or a regular expression that finds it in the path. A group
                is held out whole when the threshold is set.
        """
        pictures = files_in([images]) if isinstance(images, str | Path) else as_sequence(images)
        _require_good_parts(pictures)
        numbers = group_numbers(self.config.groups if groups is None else groups, pictures)
        pixel_range = training_range(pictures, progress=progress)
        with torch.no_grad(), without_autocast(self.device):
            fitting = Fitting(self.config, pictures, pixel_range, self.device, self.backend)
            network, seen, distances = fitting.run(numbers, progress)
        self.held_out = {number: as_score(distances[number]) for number in sorted(distances)}
        _warn_of_doubts(pictures, self.held_out)
        self._adopt(network, seen, pixel_range)
        return self

    @property
    def placement(self) -> str:
        """After `fit`, what it takes the parts to be: "fixed", "surface" or "loose"."""
        self.require_fitted()
        return self.network.placement

    @property
    def box_classes(self) -> list[str]:
        return [DEFECT]

    @property
    def default_threshold(self) -> float:
        return AT_THE_LIMIT

    @property
    def batch(self) -> int:
        return 1 if self.device.type == "cpu" else 32

    def seconds_a_gpu_saves(self, size: tuple[int, int]) -> float:
        return math.prod(self.network.size) * _SECONDS_A_GPU_SAVES

    def seconds_without_kernels(self, size: tuple[int, int]) -> float:
        return math.prod(self.network.size) * _SECONDS_A_PIXEL

    def _reader(self) -> Reader:
        return Reader(self.prepare, self.pixel_range, self.batch, shrinks=False, decoder=None)

    def answer(self, images: Sequence[Tensor], threshold: float | None) -> list[Findings]:
        threshold = AT_THE_LIMIT if threshold is None else threshold
        maps: dict[int, Tensor] = {}
        for places, batch in alike_batches(images, self.device):
            maps.update(zip(places, self.network(batch).cpu(), strict=True))
        sizes = [(image.shape[1], image.shape[2]) for image in images]
        return [Findings.of(maps[place], size, threshold) for place, size in enumerate(sizes)]

    def _explain(self, image: Tensor, result: Findings) -> Explanation:
        picture = to_pil(image)
        picture = drawing.fitted(picture, max(*picture.size, _LEAST_EXPLAINED))
        heat_map = drawing.with_legend(result.marked(picture), heat_legend())
        return {"Heat map: how unlike the good parts each place is": {"": heat_map}}

    def facts(self) -> dict[str, Any]:
        return {"size": list(self.network.size), "placement": self.network.placement}

    def restore(self, facts: dict[str, Any]) -> None:
        height, width = facts["size"]
        components = self.config.components
        self._adopt(DefectNetwork((height, width), facts["placement"], components, self.backend))


def _require_good_parts(pictures: Sequence[Picture]) -> None:
    if len(pictures) < 2:
        raise InputError(
            f"a defect finder needs at least 2 good parts, not {len(pictures)}: "
            f"give {_FEW_PARTS} or more"
        )
    for picture in pictures:
        if isinstance(picture, Inspected) and not picture.is_good:
            raise InputError(f"{picture.path} is not a good part: give fit only the good ones")


def _warn_of_doubts(pictures: Sequence[Picture], held_out: dict[int, float]) -> None:
    if len(held_out) < _FEW_PARTS:
        log.warning(
            f"With only {len(held_out)} different good parts, the threshold is rough and small "
            f"defects may pass: give {_FEW_PARTS} or more."
        )
    names = []
    for number in sorted(held_out, key=lambda number: -held_out[number]):
        if held_out[number] >= _SUSPECT:
            picture = pictures[number]
            names.append(str(name_of(picture)) if is_file(picture) else f"image {number}")
    if names:
        log.warning(
            *count_notes({"Unlike the other training parts, so check that they are good": names})
        )
