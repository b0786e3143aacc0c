"""What `--device auto` means for a command: a GPU, if the job is long enough to repay starting it.

A job's *work* is the time that one CPU thread would need for the parts that a GPU does much faster.
It is estimated, and never timed, so that a command makes the same choice every time.
"""

import math
from collections.abc import Sequence
from contextlib import closing, suppress
from os import PathLike, fspath

import torch

from hoglbp_torch.core.devices import Device, check_device
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data.images import stored_shape
from hoglbp_torch.data.video import is_video, read_frames
from hoglbp_torch.task.model import Model

_START_SECONDS = 8  # to start CUDA and load the kernels, with some to spare
_MOST_SAMPLED = 16  # files, whose sizes stand for all

Files = Sequence[str | PathLike[str]]


def device_for(name: Device, work: float = 0) -> torch.device:
    """The device of this name or, for `auto`, the one on which this much work ends sooner."""
    if name != "auto":
        return check_device(name)
    cpu_seconds = work / math.sqrt(torch.get_num_threads())  # about what more threads gain
    # Merely asking for a GPU takes time, so that comes last.
    is_worthwhile = cpu_seconds > _START_SECONDS and torch.cuda.is_available()
    return torch.device("cuda" if is_worthwhile else "cpu")


def work_of(model: Model, files: Files) -> float:
    """The work of answering these images and videos."""
    if not files or not model.work_a_megapixel:
        return 0
    sampled = files[:: math.ceil(len(files) / _MOST_SAMPLED)]
    mean_pixels = sum(_pixels_in(fspath(file)) for file in sampled) / len(sampled)
    return len(files) * mean_pixels / 1e6 * model.work_a_megapixel


def _pixels_in(path: str) -> int:
    with suppress(InputError):  # the error comes again when the file's turn does
        if not is_video(path):
            return math.prod(stored_shape(path).size)
        with closing(read_frames(path)) as frames:
            first = next(frames)
        return first.image[0].numel() * max(first.total, 1)
    return 0
