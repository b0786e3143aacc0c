"""Score the windows on each level of a pyramid, with next to no Python between the kernels.

Threads cannot share Python's time, and on a small image the layers' steps would take half of it.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from hoglbp_torch.kernels.descriptor_kernels import template_kernel
from hoglbp_torch.kernels.hog_stage_kernels import NO_TIES, histogram_kernel, norm_kernel
from hoglbp_torch.kernels.pixel_kernels import sampling_kernel
from hoglbp_torch.kernels.threads import fill


def level_scorer(
    image: NDArray, source: str, binning: tuple, grouping: tuple, template: NDArray, step: int
) -> Callable[[NDArray, NDArray, int, int], NDArray]:
    """Chain `sampled`, `histograms_of`, `normalised_blocks` and `window_scores` for one image.

    The image is 1 x C x H x W uint8, and each block has histograms of its own. The function takes
    a level's taps, `margin` and `tail`, and gives rows x columns scores. A window must fit.
    """
    pixels = np.ascontiguousarray(image.transpose(0, 2, 3, 1))
    channels = pixels.shape[3]
    rule, (down, across), stride = binning
    _, _, norm, *terms = grouping
    _, window_rows, window_columns, length = template.shape
    count_votes = histogram_kernel(source, rule, len(down), 1, channels == 3, False)
    normalise = norm_kernel(norm, length)
    correlate = template_kernel(window_columns, length, step)

    def scores(taps_down: NDArray, taps_across: NDArray, margin: int, tail: int) -> NDArray:
        height, width = taps_down.shape[1], taps_across.shape[1]
        work = height * width
        level = np.empty((1, height, width, channels), np.uint8)
        fill(level, sampling_kernel, height, work, pixels, taps_down, taps_across)

        rows = (height - 2 * margin - down.shape[1]) // stride[0] + 1
        columns = (width - 2 * margin - across.shape[1]) // stride[1] + 1
        sizes = channels, height, width, *stride, margin, tail
        histograms = np.empty((1, rows, columns, length), np.float32)
        fill(histograms, count_votes, rows, 2 * work, level.ravel(), sizes, down, across, NO_TIES)
        blocks = np.empty_like(histograms)
        fill(blocks, normalise, rows, blocks.size // 4, histograms, (1, 1), tuple(terms))

        rows, columns = (rows - window_rows) // step + 1, (columns - window_columns) // step + 1
        out = np.empty((1, rows, columns, 1), np.float32)
        return fill(out, correlate, rows, out.size * 16, blocks, template)[0, :, :, 0]

    return scores
