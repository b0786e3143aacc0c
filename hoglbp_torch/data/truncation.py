"""Tell a file that is cut short from a whole one, where its decoder does not.

FFmpeg reads to the end of what is there, and seldom complains. A stated duration is no guide,
since edit lists, sound and still pictures all make it longer than a whole file's frames. So a
video is judged by the lengths in bytes that its container states.
"""

import io
import os
import struct
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import BinaryIO

from PIL import Image

# From the first bytes of a chunk to the distance to the next. It is 0 if they do not say.
_ChunkLength = Callable[[bytes], int]

_HEADER_BYTES = 300  # enough for any chunk's header; Ogg's is the longest
_SEARCHED_BYTES = 4096  # at the start of a file for its stated size, or at the end for a marker
_UNKNOWN_LENGTH = 2**32 - 1  # as left by a program that wrote to a pipe

_MAIN_ID_WIDTH = 4  # in Matroska, only the main parts of a file have ids of so many bytes
_SHORT_IDS = b"\xec", b"\xbf", b"\xe7", b"\xa3", b"\xa0"  # padding, checksum, time and two blocks
_MXF_KEY, _MXF_KEY_BYTES = b"\x06\x0e\x2b\x34", 16
_JPEG_START, _JPEG_END = b"\xff\xd8\xff", b"\xff\xd9"
_PROGRESSIVE_FRAME, _SCAN = b"\xff\xc2", b"\xff\xda"
_FILLER = bytes(range(220, 0, -1))  # unlike the zeros that decoders assume, and without markers
# A JPEG's decoder may be waiting for any of the eight restart markers.
_JPEG_FILLER = _FILLER + b"".join(bytes([0xFF, 0xD0 + number]) + _FILLER for number in range(8))
_ASF_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_TS_SYNC = b"\x47"
_TS_PACKETS = {188: 188, 192: 188, 204: 204}  # each length, and its bytes from the sync byte on
_TS_PACKETS_CHECKED = 8


def lacks_data(data: bytes, decode: Callable[[bytes], object], filler: bytes = _FILLER) -> bool:
    """Whether a coded picture is incomplete. Only then does what follows it change the result."""
    return decode(data) != decode(data + filler)


def with_end_marker(file: BinaryIO) -> bytes | None:
    """The whole JPEG, if this is one that lacks only its end marker, as some cameras write them."""

    def decode(data: bytes) -> bytes:
        return Image.open(io.BytesIO(data + _JPEG_END), formats=["JPEG"]).tobytes()

    file.seek(0)
    jpeg = file.read().removesuffix(_JPEG_END[:1])
    try:
        is_progressive = Image.open(io.BytesIO(jpeg), formats=["JPEG"]).info.get("progressive")
        if lacks_data(jpeg, decode, _JPEG_FILLER) or (is_progressive and _lacks_scans(jpeg)):
            return None
    except (OSError, IndexError, ValueError):  # it ends within a header
        return None
    return jpeg + _JPEG_END


def _lacks_scans(jpeg: bytes) -> bool:
    """Whether a progressive JPEG has yet to give the last bit of any of its coefficients."""
    frame = jpeg.rpartition(_PROGRESSIVE_FRAME)[2]
    missing = 64 * frame[7]  # for each component
    for scan in frame.split(_SCAN)[1:]:
        components = scan[2]
        first, last, bits = scan[3 + 2 * components :][:3]
        if bits % 16 == 0:
            missing -= components * (last - first + 1)
    return missing > 0


def is_cut_short(path: str | Path, format_name: str) -> bool:
    """`format_name` is FFmpeg's. A format that states no lengths is taken to be whole."""
    check = _CHECKS.get(format_name.partition(",")[0])
    if check is None or not Path(path).is_file():
        return False
    with Path(path).open("rb") as file:
        return check(file, os.fstat(file.fileno()).st_size)


def _last_chunk_overruns(length_of: _ChunkLength, file: BinaryIO, size: int) -> bool:
    """Step from chunk to chunk. Anything that is no chunk, such as padding, ends the walk."""
    position = 0
    while position < size:
        file.seek(position)
        length = length_of(file.read(_HEADER_BYTES).ljust(_HEADER_BYTES, b"\0"))
        if not length:
            return False
        position += length
    return position > size


def _mp4_box(header: bytes) -> int:
    length, kind, long_length = struct.unpack_from(">I4sQ", header)
    if kind not in b"ftyp styp moov moof mdat sidx free skip wide uuid meta".split():
        return 0
    return long_length if length == 1 else length


def _riff_chunk(header: bytes) -> int:
    kind, length = struct.unpack_from("<4sI", header)
    return 8 + length if kind == b"RIFF" and 0 < length < _UNKNOWN_LENGTH else 0


def _ogg_page(header: bytes) -> int:
    segments = header[26]
    return 27 + segments + sum(header[27 : 27 + segments]) if header.startswith(b"OggS") else 0


def _matroska_element(header: bytes) -> int:
    """An element is an id and a length, whose own widths are told by their leading zeros."""
    id_width = 9 - header[0].bit_length()
    length_width = 9 - header[id_width].bit_length()
    is_element = id_width == _MAIN_ID_WIDTH or header.startswith(_SHORT_IDS)
    if not is_element or length_width > 8:
        return 0
    start = id_width + length_width
    all_ones = 2 ** (7 * length_width) - 1
    length = int.from_bytes(header[id_width:start]) & all_ones
    if length == all_ones:  # a live recording leaves the length open, so step inside
        return start
    return start + length


def _mxf_item(header: bytes) -> int:
    """An item is a key and a length. A length's first byte may say how many more it has."""
    if not header.startswith(_MXF_KEY):
        return 0
    start, first = _MXF_KEY_BYTES + 1, header[_MXF_KEY_BYTES]
    if first < 128:
        return start + first
    width = first - 128
    return start + width + int.from_bytes(header[start : start + width])


def _asf_is_short(file: BinaryIO, size: int) -> bool:
    _, _, properties = file.read(_SEARCHED_BYTES).partition(_ASF_PROPERTIES)
    return int.from_bytes(properties[24:32], "little") > size


def _flv_is_short(file: BinaryIO, size: int) -> bool:
    _, _, value = file.read(_SEARCHED_BYTES).partition(b"\x08filesize\0")
    return len(value) >= 8 and struct.unpack_from(">d", value)[0] > size


def _ends_within_a_packet(file: BinaryIO, size: int) -> bool:
    """A transport stream is a row of packets of one length, each with a sync byte."""
    tail = _tail(file, size)
    for length, whole in _TS_PACKETS.items():
        for after_sync in whole, *range(1, length + 1):
            if tail[-after_sync::-length].startswith(_TS_SYNC * _TS_PACKETS_CHECKED):
                return after_sync != whole
    return False  # it ends in something else, such as a recorder's notes


def _ends_within_a_jpeg(file: BinaryIO, size: int) -> bool:
    _, _, last_jpeg = _tail(file, size).rpartition(_JPEG_START)
    return _JPEG_END not in last_jpeg


def _tail(file: BinaryIO, size: int) -> bytes:
    file.seek(max(size - _SEARCHED_BYTES, 0))
    return file.read()


_CHECKS: dict[str, Callable[[BinaryIO, int], bool]] = {
    "mov": partial(_last_chunk_overruns, _mp4_box),
    "avi": partial(_last_chunk_overruns, _riff_chunk),
    "ogg": partial(_last_chunk_overruns, _ogg_page),
    "matroska": partial(_last_chunk_overruns, _matroska_element),
    "mxf": partial(_last_chunk_overruns, _mxf_item),
    "asf": _asf_is_short,
    "flv": _flv_is_short,
    "mpegts": _ends_within_a_packet,
    "mjpeg": _ends_within_a_jpeg,
    "jpeg_pipe": _ends_within_a_jpeg,
}
