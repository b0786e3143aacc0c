"""Work through many items in order, with only a few in memory."""

import atexit
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import islice
from typing import Generic, TypeVar

import torch

from hoglbp_torch.kernels.threads import work_alone

A = TypeVar("A")
B = TypeVar("B")

_SECONDS_TO_STOP = 1.0  # a thread that takes longer is waiting for input, and is left to itself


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


def in_background(
    items: Generator[A, None, None], ahead: int, may_drop: Callable[[A], bool] | None = None
) -> Generator[A, None, None]:
    """The same items, made on another thread up to `ahead` before the caller needs them.

    An item that `may_drop` does not wait for room, but pushes the oldest out.
    """
    producer = _Producer(items, ahead, may_drop)
    atexit.register(producer.stop)
    producer.start()
    try:
        yield from producer.items()
    finally:
        producer.stop()
        atexit.unregister(producer.stop)


class _Producer(threading.Thread, Generic[A]):
    """It is a daemon, because a read from a silent pipe cannot be interrupted."""

    def __init__(
        self, source: Generator[A, None, None], ahead: int, may_drop: Callable[[A], bool] | None
    ) -> None:
        super().__init__(daemon=True)
        self._source, self._may_drop = source, may_drop
        self._waiting: deque[A] = deque(maxlen=ahead)
        self._change = threading.Condition()
        self._is_over = False
        self._error: BaseException | None = None

    def run(self) -> None:
        work_alone()
        try:
            with closing(self._source):
                for item in self._source:
                    with self._change:
                        if not (self._may_drop and self._may_drop(item)):
                            self._change.wait_for(self._has_room)
                        if self._is_over:
                            return
                        self._waiting.append(item)
                        self._change.notify()
        except BaseException as error:  # the caller gets it after the items
            self._error = error
        finally:
            self._end()

    def items(self) -> Iterator[A]:
        while True:
            with self._change:
                self._change.wait_for(lambda: self._waiting or self._is_over)
                if not self._waiting:
                    break
                item = self._waiting.popleft()
                self._change.notify()
            yield item
        if self._error:
            raise self._error

    def stop(self) -> None:
        self._end()
        if self is not threading.current_thread():  # the collector may run on any thread
            self.join(_SECONDS_TO_STOP)

    def _has_room(self) -> bool:
        return len(self._waiting) != self._waiting.maxlen or self._is_over

    def _end(self) -> None:
        with self._change:
            self._is_over = True
            self._change.notify()
