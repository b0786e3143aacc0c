"""Kernels that take each pixel by itself: rounding to bytes, copying and colour tables."""

from functools import cache

import numpy as np
import torch
from numpy import float32 as f32
from numpy import int32 as i32
from numpy import uint64 as at
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.kernels.dispatch import fits, new_output
from hoglbp_torch.kernels.jit import Kernel, kernel
from hoglbp_torch.kernels.threads import spread


def are_images(images: Tensor, smallest: int = 1) -> bool:
    return images.ndim == 4 and images.shape[1] in (1, 3) and min(images.shape[2:]) >= smallest


def planar_bytes(images: Tensor) -> NDArray:
    """Contiguous uint8, which is how every kernel takes its images."""
    if images.dtype == torch.uint8 and images.is_contiguous():
        return images.numpy()
    floating = images.dtype != torch.uint8
    if floating:
        images = images.detach().float()
    interleaved = images.shape[1] == 3 and images.stride(1) == 1
    source = (images.permute(0, 2, 3, 1) if interleaved else images).contiguous()
    out = new_output(*images.shape, dtype=np.uint8)
    work = _byte_kernel(floating, interleaved)
    spread(work, len(out) * out.shape[2], out.size // 8, source.view(-1).numpy(), out)
    return out


def side_by_side(vectors: list[Tensor]) -> NDArray | None:
    if not all(fits(part, len(vectors[0]), None) for part in vectors):
        return None
    out = new_output(len(vectors[0]), sum(part.shape[1] for part in vectors))
    torch.cat(vectors, dim=1, out=torch.from_numpy(out))
    return out


def look_up(images: Tensor, curves: Tensor, table: Tensor, step: int) -> NDArray | None:
    if not (are_images(images, step) and images.shape[1] == 3 and step > 0):
        return None
    if not fits(table, 64**3, dtype=torch.uint8):
        return None
    if not fits(curves, len(images), 3, 256, dtype=torch.uint8):
        return None
    out = new_output(len(images), images.shape[2] // step, images.shape[3] // step, dtype=np.uint8)
    shades = curves.contiguous().numpy() >> 2  # from 256 levels to the table's 64
    arguments = planar_bytes(images), shades, table.contiguous().numpy(), step, out
    spread(_lookup_kernel, len(out) * out.shape[1], 2 * out.size, *arguments)
    return out


@cache
def _byte_kernel(floating: bool, interleaved: bool) -> Kernel:
    step = 3 if interleaved else 1

    @kernel(floating, interleaved, maths="strict")
    def to_bytes(source: NDArray, out: NDArray, start: int, stop: int) -> None:
        channels, height, width = out.shape[1:]
        target = out.reshape(-1)
        plane = height * width
        for n in range(start // height, (stop + height - 1) // height):
            first = max(start - n * height, 0) * width
            last = min(stop - n * height, height) * width
            for channel in range(channels):
                to = at((n * channels + channel) * plane)
                origin = at(n * channels * plane + channel) if interleaved else to
                for i in range(at(first), at(last)):
                    value = source[origin + i * at(step)]
                    if floating:
                        level = value * f32(255) + f32(0.5)
                        level = level if level > 0 else f32(0)  # NaN too
                        target[to + i] = i32(level if level < 255 else f32(255))
                    else:
                        target[to + i] = value

    return to_bytes


@kernel()
def _lookup_kernel(
    images: NDArray, curves: NDArray, table: NDArray, step: int, out: NDArray, start: int, stop: int
) -> None:
    rows, columns = out.shape[1:]
    near, far = step // 4, step - 1 - step // 4
    means = np.empty((3, columns * step), np.uint8)
    for band in range(start, stop):
        n, row = divmod(band, rows)
        for channel in range(3):  # every pixel, since a whole row vectorises and a stride does not
            upper = images[n, channel, row * step + near]
            lower = images[n, channel, row * step + far]
            for x in range(at((columns - 1) * step + 1)):
                left, right = x + at(near), x + at(far)
                four = upper[left] + upper[right] + lower[left] + lower[right]
                means[channel, x] = four >> at(2)
        reds, greens, blues = curves[n, 0], curves[n, 1], curves[n, 2]
        for column in range(at(columns)):
            i = column * at(step)
            red, green, blue = reds[means[0, i]], greens[means[1, i]], blues[means[2, i]]
            out[n, row, column] = table[(red << at(12)) | (green << at(6)) | blue]
