"""What a detector takes over from the one that it goes on from, besides the weights."""

import numpy as np
from numpy.typing import NDArray

from hoglbp_torch.core.configs import override
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data.copies import distinct
from hoglbp_torch.data.fingerprints import FINGERPRINT
from hoglbp_torch.detect.detector_config import DetectorConfig
from hoglbp_torch.task.model import Model

# These settings decide what the weights mean.
_SHAPE = "network.widths", "network.depth", "network.features", "network.colour"


def with_shape_of(start: Model, config: DetectorConfig) -> DetectorConfig:
    """A copy of `config` whose network can take the weights of `start`."""
    start.require_fitted()
    if not isinstance(start.config, DetectorConfig):
        raise InputError(f"--from takes a detector, not a {start.config.kind}")
    if "template" in (config.method, start.config.method):
        raise InputError("templates cannot go on from earlier weights: leave out --from")
    if start.seen is not None and start.seen.dtype != FINGERPRINT:
        raise InputError(
            "that detector is from an earlier release, so its training images could not be kept "
            "out of later tests: train afresh once, without --from"
        )

    asked, usual, needed = config.settings(), DetectorConfig().settings(), start.config.settings()
    for key in _SHAPE:
        if asked[key] not in (usual[key], needed[key]):
            raise InputError(
                f"{key} is {needed[key]} in the detector to go on from, so it cannot be "
                f"{asked[key]}: leave out that setting, or --from"
            )
    return override(config, {key: needed[key] for key in _SHAPE})


def all_seen(start: Model | None, seen: NDArray) -> NDArray:
    """The weights remember the earlier images too, so no test may use those."""
    if start is None or start.seen is None:
        return seen
    return distinct(np.concatenate([start.seen, seen]))
