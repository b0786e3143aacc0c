"""What all kinds of model have in common."""

from importlib import import_module
from itertools import chain
from typing import Any

import torch
from numpy.typing import NDArray
from torch import nn

# One dictionary for each image, as torchvision's detectors return.
Result = dict[str, Any]


class Model(nn.Module):
    """`type(model)(model.config, **model.facts())` can take `model.state_dict()`."""

    config: Any

    def facts(self) -> dict[str, Any]:
        """What the constructor needs besides the config, as plain JSON values."""
        return {}

    @property
    def device(self) -> torch.device:
        return next(chain(self.parameters(), self.buffers())).device

    def _result(self, **arrays: NDArray) -> Result:
        """One image's findings, as float32 tensors on the model's device."""
        device = self.device
        return {
            key: torch.from_numpy(each).to(device, torch.float32) for key, each in arrays.items()
        }


def model_class(kind: str) -> Any:
    return getattr(import_module(f"hoglbp_torch.models.{kind}"), kind.capitalize())
