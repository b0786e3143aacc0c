"""Replay a function's GPU work as a CUDA graph, which saves launching each operator from Python."""

import gc
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Generic, NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from hoglbp_torch.core.devices import holding_tables

R = TypeVar("R")

_side_stream_lock = threading.RLock()  # nothing else may use the stream while it is recorded


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    arguments: list[Tensor]  # the graph reads these very tensors


class Replay(Generic[R]):
    """Calls a function of one or more tensors, whose shapes must be the same in every call.

    If the first tensor is on CUDA, the last of the `eager_calls` also records the function's
    operators. Later calls replay those, and run none of its Python. So the function must keep its
    state in tensors that it changes in place, and must neither upload nor wait for the host. Its
    results are overwritten by the next call.
    """

    def __init__(self, function: Callable[..., R], eager_calls: int = 1) -> None:
        self.function = function
        self.eager_calls_left = eager_calls
        self.recording: _Recording | None = None
        self.tables: dict[tuple, Tensor] = {}  # a graph reads these, so they must outlive it

    def __call__(self, *arguments: Tensor) -> R:
        if not arguments[0].is_cuda:
            return self.function(*arguments)
        if self.recording is None:
            return self._call_eagerly(arguments)
        for own, given in zip(self.recording.arguments, arguments, strict=True):
            own.copy_(given)
        self.recording.graph.replay()
        return self.results

    def _call_eagerly(self, arguments: tuple[Tensor, ...]) -> R:
        """The default stream cannot be recorded, and libraries warm up for each stream apart."""
        device = arguments[0].device
        usual, side = torch.cuda.current_stream(device), _side_stream(device)
        with _side_stream_lock, torch.cuda.stream(side), holding_tables(self.tables):
            side.wait_stream(usual)
            results = self.function(*arguments)
            self.eager_calls_left -= 1
            if self.eager_calls_left == 0:
                self._record(arguments, side)
            usual.wait_stream(side)
        return results

    def _record(self, arguments: tuple[Tensor, ...], stream: torch.cuda.Stream) -> None:
        with torch.inference_mode(False):  # later calls may write to these outside that mode
            own = [torch.empty_like(argument) for argument in arguments]
        graph = torch.cuda.CUDAGraph()
        # Only this thread is restricted, so that others may go on reading and uploading.
        recorder = torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local")
        try:
            with _collector_paused(), recorder:
                self.results = self.function(*own)
        except RuntimeError as error:
            warnings.warn(f"no CUDA graph is recorded, so hoglbp is slower: {error}", stacklevel=1)
        else:
            self.recording = _Recording(graph, own)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Python's collector might free an old graph, which is not allowed while one is recorded."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def recordable_state(module: nn.Module) -> list[int] | None:
    """What a graph of this module depends on: its parts, and the addresses of their tensors.

    It is None if a part has a hook, which a graph would not call.
    """
    state = []
    for part in module.modules():
        if part._forward_hooks or part._forward_pre_hooks:
            return None
        tensors = *part._parameters.values(), *part._buffers.values()
        state += [id(part), *(tensor.data_ptr() for tensor in tensors if tensor is not None)]
    return state


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
