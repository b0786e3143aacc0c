"""Work through many items in order, with only a few in memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

import torch

from hoglbp_torch.kernels.threads import work_alone

A = TypeVar("A")
B = TypeVar("B")


def batched(items: Iterable[A], size: int) -> Iterator[list[A]]:
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch


def read_ahead(read: Callable[[A], B], items: Iterable[A], batch: int = 1) -> Iterator[B]:
    """`map(read, items)` on torch's number of threads, a few batches ahead of the caller."""
    threads = torch.get_num_threads()
    waiting: deque[Future[list[B]]] = deque()
    with ThreadPoolExecutor(threads, initializer=work_alone) as pool:
        for some in batched(items, batch):
            waiting.append(pool.submit(lambda some: list(map(read, some)), some))
            if len(waiting) > threads:
                yield from waiting.popleft().result()
        while waiting:
            yield from waiting.popleft().result()


def in_background(items: Iterator[A], ahead: int) -> Iterator[A]:
    """The same items, made on another thread ahead of the caller. No item may be None."""
    with ThreadPoolExecutor(1, initializer=work_alone) as pool:
        waiting = deque(pool.submit(next, items, None) for _ in range(ahead))
        while (item := waiting.popleft().result()) is not None:
            waiting.append(pool.submit(next, items, None))
            yield item
