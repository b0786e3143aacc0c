"""Share batches among the processes that `torchrun` starts. One process alone does them all."""

import os
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import NamedTuple, TypeVar

import torch
from torch import distributed

from hoglbp_torch.core.devices import check_device
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data.sources import is_stream
from hoglbp_torch.runs.device_choice import device_for

A = TypeVar("A")


class ProcessGroup(NamedTuple):
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """Only one process writes the results."""
        return self.rank == 0

    def device(self, name: str, work: float = 0) -> torch.device:
        """As `device_for`, but plain "cuda" gives each of several processes a GPU of its own."""
        device = device_for(name, work / self.size)
        if device == torch.device("cuda") and self.size > 1:
            return check_device(f"cuda:{os.environ['LOCAL_RANK']}")
        return device

    def share(self, count: int, batch: int) -> list[range]:
        """This process's batches. They are cut as for one process, so results do not change."""
        starts = range(0, count, batch)[self.rank :: self.size]
        return [range(start, min(start + batch, count)) for start in starts]

    def collect(self, results: Iterable[A], count: int, batch: int) -> Iterator[A]:
        """Take one result for each batch of `share`. The leader gets everyone's, in order."""
        if self.size == 1:
            yield from results
            return
        own = iter(results)
        for _ in range(0, count, batch * self.size):
            gathered: list[A | None] = [None] * self.size
            distributed.gather_object(next(own, None), gathered if self.leads else None)
            yield from (result for result in gathered if result is not None)

    def in_order(self, work: Callable[[range], Iterable[A]], count: int, batch: int) -> Iterator[A]:
        """All that `work` gives for the numbers up to `count`. One process alone streams it."""
        if self.size == 1:
            return iter(work(range(count)))
        batches = (list(work(numbers)) for numbers in self.share(count, batch))
        return chain.from_iterable(self.collect(batches, count, batch))


@contextmanager
def process_group(files: Sequence[str]) -> Iterator[ProcessGroup]:
    if not distributed.is_available() or not distributed.is_torchelastic_launched():
        yield ProcessGroup()
        return
    if any(map(is_stream, files)):
        raise InputError("a pipe, a URL or a camera is read by one process: leave torchrun out")
    distributed.init_process_group("gloo")
    try:
        group = ProcessGroup(distributed.get_rank(), distributed.get_world_size())
        listings: list[int | None] = [None] * group.size
        distributed.all_gather_object(listings, zlib.crc32(ascii(files).encode()))
        if len(set(listings)) > 1:
            raise InputError("the workers see different input files: give each the same paths")
        yield group
    finally:
        distributed.destroy_process_group()
