"""An image made ready for cutting windows."""

from torch import Tensor

from hoglbp_torch.core.settings import Backend
from hoglbp_torch.features.pixels import as_grey
from hoglbp_torch.features.warp import Mipmap


class Photo:
    """The grey and colour mipmaps of a uint8 C x H x W image, each made when first used."""

    def __init__(self, image: Tensor, backend: Backend) -> None:
        self.image, self.backend, self.size = image, backend, (image.shape[1], image.shape[2])
        self._mipmaps: dict[bool, Mipmap] = {}

    def mipmap(self, colour: bool) -> Mipmap:
        colour = colour and len(self.image) == 3
        if colour not in self._mipmaps:
            image = self.image
            if not colour and len(image) == 3:
                image = as_grey(image[None], backend=self.backend)[0]
            self._mipmaps[colour] = Mipmap(image, self.backend)
        return self._mipmaps[colour]
