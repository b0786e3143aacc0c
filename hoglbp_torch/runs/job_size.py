"""How long a job would take without kernels. `kernels/small_jobs.py` chooses by that."""

import math
from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data.images import StackError, stored_shape
from hoglbp_torch.data.video import is_video
from hoglbp_torch.task.model import Model

_LEAST_SECONDS = 0.005  # for an image of any size
_CROPS_A_PHOTO = 30  # a guess: a few boxes, each in several framings


def seconds_to_answer(
    model: Model, files: Sequence[str | PathLike[str]], classifier: Model | None = None
) -> Iterator[float]:
    """For each file in turn, from its header. A `classifier` names the model's boxes."""
    for file in files:
        if is_video(file) or not Path(file).is_file():  # a pipe can be read only once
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
