"""Paint parts of scenes into a batch of windows."""

import torch
from torch import Tensor

from hoglbp_torch.kernels.dispatch import with_kernel


@with_kernel("window_kernels", batched=False)
def blended(
    windows: Tensor, pixels: Tensor, sources: Tensor, maps: Tensor, places: Tensor, rims: Tensor
) -> Tensor:
    """N x C x side x side uint8 windows, each with a part of an image blended in.

    Sampling is bilinear, and past an image's edge, the edge repeats.

    Args:
        pixels: the bytes of all the images.
        sources: N x 4: an image's first byte, the step between its channels, its height and width.
        maps: N x 3 x 3: the homography that takes a point (x, y, 1) of a window to its image.
        places: N x 4: the box of each window that is painted.
        rims: N: the image fades in over so many pixels from that box's edges.
    """
    channels, side = windows.shape[1:3]
    centres = torch.arange(side, dtype=torch.float32, device=windows.device) + 0.5
    start, channel_step, height, width = sources[..., None, None, None].unbind(1)

    across, down, shift = maps[..., None, None].unbind(2)
    x, y, depth = torch.addcmul(down * centres[:, None] + shift, across, centres).split(1, dim=1)
    left, right, right_share = _neighbours(x / depth, width)
    top, bottom, bottom_share = _neighbours(y / depth, height)
    planes = start + channel_step * torch.arange(channels, device=windows.device)[:, None, None]

    def along(row: Tensor) -> Tensor:
        first, second = (pixels[planes + (row * width + x)].float() for x in (left, right))
        return first.lerp_(second, right_share)

    image = along(top).lerp_(along(bottom), bottom_share)

    margins = torch.minimum(centres - places[:, :2, None], places[:, 2:, None] - centres)
    fades = (margins / rims[:, None, None]).clamp(0, 1)  # N x 2 x side
    opacity = fades[:, 0, None, None, :] * fades[:, 1, None, :, None]
    return windows.float().lerp_(image, opacity).add_(0.5).to(torch.uint8)


def put(windows: Tensor, rows: Tensor, changed: Tensor) -> None:
    """`windows[rows] = changed` for uint8. Torch copies a value at a time, so these are joined."""
    windows.view(torch.long)[rows] = changed.contiguous().view(torch.long)


def _neighbours(positions: Tensor, length: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The pixels on either side of each position, and the second's share."""
    positions = (positions - 0.5).clamp(min=0).minimum(length - 1)
    return positions.long(), positions.ceil().long(), positions.frac()
