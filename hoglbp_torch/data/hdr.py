"""Bring HLG and PQ video (ITU-R BT.2100) to the colours that a photo of the scene would have.

FFmpeg applies a table of colours, which is made here. Its `scale` filter can make one too, but
takes seconds to do so for every video, and either clips the highlights or dims the whole picture.
"""

from __future__ import annotations

from fractions import Fraction
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from av import VideoCodecContext, VideoFrame
    from av.filter import Graph

_PQ, _HLG = 16, 18  # the codes of these transfer functions in ITU-T H.273
_BT709, _BT2020, _DISPLAY_P3 = 1, 9, 12  # and of these primaries

# From linear light in each set of primaries to BT.709's, which are those of sRGB.
_TO_BT709 = {
    _BT709: [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
    _BT2020: [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]],
    _DISPLAY_P3: [[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]],
}
_BT2020_LUMINANCE = [0.2627, 0.6780, 0.0593]
_WHITE_NITS = 203  # of white paper, by ITU-R BT.2408
_KNEE = 0.8  # light above this share of white is compressed, to leave room for highlights
_GAMMA = 2.2
_TABLE_STEPS = 64  # along each of red, green and blue
_TABLE_SIDE = 512  # of the square picture that holds those 64 x 64 x 64 colours


def is_hdr(video: VideoFrame | VideoCodecContext) -> bool:
    return video.color_trc in (_PQ, _HLG)


class ToneMapper:
    """Converts the frames of one video. Its filters are set up again if their size changes."""

    def __init__(self) -> None:
        self._setup: tuple[int, ...] = ()
        self._count = 0

    def to_sdr(self, frame: VideoFrame) -> VideoFrame:
        """From an HDR frame in rgb48 to rgb24."""
        # The filter pairs each frame with the table by their times, which must therefore rise.
        frame.pts, frame.time_base = self._count, Fraction(1)
        self._count += 1
        setup = frame.width, frame.height, frame.color_trc, frame.color_primaries
        if setup != self._setup:
            self._setup, self._graph = setup, _filters_for(frame)
        self._graph.vpush(frame, at=0)
        return self._graph.vpull()


def _filters_for(frame: VideoFrame) -> Graph:
    import av

    table = av.VideoFrame.from_ndarray(_table(frame.color_trc, frame.color_primaries), "rgb48le")
    table.pts, table.time_base = frame.pts, frame.time_base

    graph = av.filter.Graph()
    frames, tables = graph.add_buffer(frame), graph.add_buffer(table)
    look_up = graph.add("haldclut")
    tables.link_to(look_up, input_idx=1)
    graph.link_nodes(frames, look_up, graph.add("format", "rgb24"), graph.add("buffersink"))
    graph.configure()
    tables.push(table)
    tables.push(None)
    return graph


@cache
def _table(transfer: int, primaries: int) -> NDArray:
    """The SDR colour of each point in a grid of signals, as a Hald image: red changes fastest."""
    steps = np.linspace(0, 1, _TABLE_STEPS, dtype=np.float32)
    blue, green, red = np.meshgrid(steps, steps, steps, indexing="ij")
    signal = np.stack([red, green, blue], axis=-1).reshape(_TABLE_SIDE, _TABLE_SIDE, 3)

    nits = _pq_nits(signal) if transfer == _PQ else _hlg_nits(signal)
    matrix = np.array(_TO_BT709.get(primaries, _TO_BT709[_BT2020]), np.float32)
    light = (nits / _WHITE_NITS @ matrix.T).clip(min=0)
    return (65535 * _compressed(light) ** (1 / _GAMMA)).round().astype(np.uint16)


def _pq_nits(signal: NDArray) -> NDArray:
    """The light that a PQ signal stands for. The constants have the standard's names."""
    m1, m2 = 2610 / 16384, 2523 / 32
    c1, c2, c3 = 3424 / 4096, 2413 / 128, 2392 / 128
    power = signal ** (1 / m2)
    return 10_000 * ((power - c1).clip(min=0) / (c2 - c3 * power)) ** (1 / m1)


def _hlg_nits(signal: NDArray) -> NDArray:
    """The light that the reference display, of 1000 nits, gives for an HLG signal."""
    a, b, c = 0.17883277, 0.28466892, 0.55991073
    system_gamma = 1.2
    scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - c) / a) + b) / 12)
    luminance = scene @ np.array(_BT2020_LUMINANCE, np.float32)
    return 1000 * luminance[..., None] ** (system_gamma - 1) * scene


def _compressed(light: NDArray) -> NDArray:
    """Bend all light above the knee toward 1. The channels keep their ratios, and so the hue."""
    brightest = light.max(axis=-1, keepdims=True).clip(min=_KNEE)
    excess, headroom = brightest - _KNEE, 1 - _KNEE
    return light / brightest * (_KNEE + headroom * excess / (excess + headroom))
