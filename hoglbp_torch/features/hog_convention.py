"""The choices in which one HOG differs from another, and what follows from them."""

import math
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

from hoglbp_torch.core.errors import InputError

Voting = Literal["split", "whole"]
Gradient = Literal["sobel", "centred"]
Norm = Literal["l2", "l2-hys", "l1", "l1-sqrt"]
Preset = Literal["scikit-image", "opencv"]
Pair = tuple[int, int]  # down, and across

EPSILON = 1e-5  # keeps a flat block from a division by zero

_PRESETS: dict[str, dict[str, Any]] = {
    "scikit-image": {"colour": True, "voting": "whole", "norm": "l2-hys"},
    "opencv": {"colour": True, "gamma": True, "norm": "l2-hys", "window": "auto", "shared": True},
}


class Grouping(NamedTuple):
    """How histograms are gathered into blocks, and how a block is normalised."""

    size: Pair  # histograms in a block
    step: Pair  # histograms from one block to the next
    norm: Norm
    clip: float
    epsilon: float
    first_extra: float = 0.0  # is added to the L2 norm
    second_extra: float = 0.0  # is added to the L2 norm after clipping


@dataclass(frozen=True)
class Convention:
    """The settings of `HOG`, with none left open.

    `torch.compile` cannot trace a cached property, so a layer reads those in its constructor.
    """

    cell: Pair
    block: Pair
    stride: Pair
    bins: int
    voting: Voting = "split"
    gradient: Gradient = "sobel"
    colour: bool = False
    gamma: bool = False
    signed: bool = False
    norm: Norm = "l2"
    clip: float = 0.2
    window: float = 0.0
    shared: bool = False
    preset: Preset | None = None

    @classmethod
    def of(cls, **settings: Any) -> "Convention":
        """Fill in each setting that is None from the preset, or else with its default."""
        given = {name: value for name, value in settings.items() if value is not None}
        chosen = {"stride": given["cell"]}
        if given.get("preset") or given.get("colour") or given.get("gamma"):
            chosen["gradient"] = "centred"
        chosen |= _PRESETS.get(given.get("preset", ""), {}) | given
        for name in "cell", "block", "stride":
            size = chosen[name]
            chosen[name] = (size, size) if isinstance(size, int) else tuple(size)

        convention = cls(**chosen)
        if convention.gradient == "sobel" and (convention.colour or convention.gamma):
            raise InputError('colour and gamma need gradient = "centred"')
        if chosen.get("window") == "auto":
            return replace(convention, window=sum(convention.side) / 8)  # a quarter of a side
        return convention

    @cached_property
    def side(self) -> Pair:
        """The height and width of a block in pixels."""
        return self.cell[0] * self.block[0], self.cell[1] * self.block[1]

    @property
    def block_length(self) -> int:
        return self.block[0] * self.block[1] * self.bins

    @property
    def blocks_share_cells(self) -> bool:
        """Whether a cell has the same histogram in every block that holds it."""
        is_aligned = self.stride[0] % self.cell[0] == 0 and self.stride[1] % self.cell[1] == 0
        return is_aligned and not self.window and not self.shared

    @property
    def has_plain_cells(self) -> bool:
        """Whether the histograms are the default's: unsigned, and one for each square cell."""
        is_square = self.cell[0] == self.cell[1]
        return is_square and self.blocks_share_cells and not self.signed and not self.preset

    @property
    def is_plain(self) -> bool:
        """Whether this is the default HOG but for its sizes, its bins and its voting."""
        has_plain_blocks = self.block[0] == self.block[1] and self.stride == self.cell
        has_plain_steps = self.gradient == "sobel" and self.norm == "l2"
        return self.has_plain_cells and has_plain_blocks and has_plain_steps

    @cached_property
    def of_cells(self) -> "Convention":
        """The same votes, with each cell as a block by itself."""
        return replace(self, block=(1, 1), stride=self.cell, window=0.0, shared=False)

    @cached_property
    def of_histograms(self) -> "Convention":
        """What the binning follows. It sums a cell only once if blocks can share it."""
        return self.of_cells if self.blocks_share_cells else self

    @cached_property
    def grouping(self) -> Grouping:
        size = step = (1, 1)
        if self.blocks_share_cells:
            size = self.block
            step = self.stride[0] // self.cell[0], self.stride[1] // self.cell[1]
        # scikit-image's epsilon is for a cell's mean vote, and a histogram holds the sum.
        grouping = Grouping(size, step, self.norm, self.clip, EPSILON * math.prod(self.cell))
        if self.preset == "opencv":  # it adds to each norm, so that a nearly flat block stays short
            return grouping._replace(first_extra=0.1 * self.block_length, second_extra=1e-3)
        return grouping

    def as_arguments(self, *names: str) -> str:
        """These settings as one would type them, less any that are turned off."""
        values = asdict(self)
        for name in "cell", "block", "stride":
            if values[name][0] == values[name][1]:
                values[name] = values[name][0]
        return ", ".join(f"{name}={values[name]!r}" for name in names if values[name])
