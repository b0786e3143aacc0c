"""An image made ready for cutting windows."""

from torch import Tensor

from hoglbp_torch.core.settings import Backend
from hoglbp_torch.features.pixels import as_grey
from hoglbp_torch.features.warp import Mipmap


class Photo:
    """The grey and colour mipmaps of a uint8 image or batch, each made when first used."""

    def __init__(self, image: Tensor, backend: Backend) -> None:
        self.image, self.backend, self.size = image, backend, (image.shape[-2], image.shape[-1])
        self._mipmaps: dict[bool, Mipmap] = {}

    def mipmap(self, colour: bool) -> Mipmap:
        image, has_colour = self.image, self.image.shape[-3] == 3
        colour = colour and has_colour
        if colour not in self._mipmaps:
            if has_colour and not colour:
                grey = as_grey(image.reshape(-1, 3, *self.size), backend=self.backend)
                image = grey if image.ndim == 4 else grey[0]
            self._mipmaps[colour] = Mipmap(image, self.backend)
        return self._mipmaps[colour]
