"""How long a job would take. `kernels/small_jobs.py` and `device_choice.py` choose by that."""

import math
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from os import PathLike
from pathlib import Path

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data.images import StackError, stored_shape
from hoglbp_torch.data.sources import is_stream
from hoglbp_torch.data.video import is_video, read_frames
from hoglbp_torch.task.model import Model

_LEAST_SECONDS = 0.005  # for an image of any size
_CROPS_A_PHOTO = 30  # a guess: a few boxes, each of which is also verified
_MOST_SAMPLED = 16  # files, whose sizes stand for all


def seconds_to_answer(
    model: Model, files: Sequence[str | PathLike[str]], classifier: Model | None = None
) -> Iterator[float]:
    """Without kernels, for each file in turn. A `classifier` names the model's boxes."""
    for file in files:
        if is_video(file) or is_stream(file):
            yield math.inf
            continue
        try:
            width, height = stored_shape(Path(file)).size
        except InputError as error:  # it comes again when the file's turn does
            yield math.inf if isinstance(error, StackError) else _LEAST_SECONDS
            continue
        seconds = _LEAST_SECONDS + model.seconds_without_kernels((height, width))
        if classifier:
            seconds += _CROPS_A_PHOTO * classifier.seconds_without_kernels((height, width))
        yield seconds


def gpu_work(model: Model, files: Sequence[str | PathLike[str]]) -> float:
    """The seconds of a CPU thread that a GPU would save in answering these images and videos."""
    sampled = files[:: len(files) // _MOST_SAMPLED + 1]
    savings = [_gpu_saving(model, Path(file)) for file in sampled]
    return sum(savings) * len(files) / max(len(sampled), 1)


def _gpu_saving(model: Model, file: Path) -> float:
    if is_stream(file):  # it can be read only once
        return 0
    with suppress(InputError):  # it comes again when the file's turn does
        if not is_video(file):
            return model.seconds_a_gpu_saves(stored_shape(file).size[::-1])
        with closing(read_frames(file)) as frames:
            first = next(frames)
        _, height, width = first.image.shape
        return first.total * model.seconds_a_gpu_saves((height, width))
    return 0
