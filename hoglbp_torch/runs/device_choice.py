"""What `--device auto` means for a command: a GPU, if the job is long enough to repay starting it.

A job's *work* is the time that one CPU thread would need for the parts that a GPU does much faster.
It is estimated, and never timed, so that a command makes the same choice every time.
"""

import math

import torch

from hoglbp_torch.core.devices import Device, check_device

_START_SECONDS = 8  # to start CUDA and load the kernels, with some to spare


def device_for(name: Device, work: float = 0) -> torch.device:
    """The device of this name or, for `auto`, the one on which this much work ends sooner."""
    if name != "auto":
        return check_device(name)
    cpu_seconds = work / math.sqrt(torch.get_num_threads())  # about what more threads gain
    # Merely asking for a GPU takes time, so that comes last.
    is_worthwhile = cpu_seconds > _START_SECONDS and torch.cuda.is_available()
    return torch.device("cuda" if is_worthwhile else "cpu")
