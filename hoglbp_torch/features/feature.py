"""The base class through which a layer tells a classifier what it needs."""

from typing import Any, ClassVar, Self

from torch import Tensor, nn

from hoglbp_torch.core.settings import Backend, settings_of


class Feature(nn.Module):
    """The base of every feature: a layer from N x C x H x W images to N x ... float32 values.

    A classifier gives it uint8 images. Its settings are the keyword arguments of its constructor,
    and it keeps each one as an attribute of the same name.

    Attributes:
        smallest: the least height and width of an image.
        sees_colour: false if it looks only at the grey image, so that it may be given that.
        learns: true if it must be fitted to training images before it is used.
        has_kernel: true if its constructor takes a `backend`.
    """

    smallest: int = 1
    sees_colour: bool = True
    learns: bool = False
    has_kernel: ClassVar[bool] = False
    backend: Backend = "auto"

    def fit(self, images: Tensor, seed: int = 0) -> Self:
        """Learn from training images. Only a feature that `learns` has anything to do here."""
        return self

    def settings(self) -> dict[str, Any]:
        """The arguments with which its class would make it again."""
        return {name: getattr(self, name) for name in settings_of(type(self))}
