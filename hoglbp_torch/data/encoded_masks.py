"""One object's pixels, as a label file encodes them. Only a colour locator decodes them."""

import base64
import io
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data.images import read_picture, upright
from hoglbp_torch.data.pixel_limit import is_past_limit

# COCO packs a number into letters from "0", of five bits each and a flag that more follow.
_BITS, _SIGN, _MORE = 5, 0x10, 0x20


class EncodedMask(NamedTuple):
    """A mask that covers a box of its image.

    Runs are the lengths of background and of object by turns. COCO's go down the columns, as
    numbers or packed into letters, and CVAT's go along the rows. LabelMe has a PNG in base 64.
    """

    encoding: Literal["columns", "packed columns", "rows", "png"]
    code: str
    box: list[float]
    orientation: int = 1  # EXIF's, if the mask was drawn before the image was turned upright

    def pixels(self) -> NDArray:
        """A boolean array of the box's size."""
        x1, y1, x2, y2 = map(round, self.box)
        width, height = max(x2 - x1, 1), max(y2 - y1, 1)
        if is_past_limit(width, height):
            raise InputError("an object's mask is larger than any image: draw it again")
        stored_shape = (width, height) if self.orientation > 4 else (height, width)
        try:
            picture = Image.fromarray(self._decoded(*stored_shape))
        except (ValueError, OverflowError):
            raise InputError("an object's mask is damaged: export the labels again") from None
        picture.getexif()[ExifTags.Base.Orientation] = self.orientation
        # A mask that was dragged in LabelMe may be a pixel off its box's size.
        return np.array(upright(picture).resize((width, height)))

    def bounds(self) -> list[float]:
        """The box of the object's own pixels."""
        x1, y1, x2, y2 = Image.fromarray(self.pixels()).getbbox() or (0, 0, 0, 0)
        left, top = self.box[:2]
        return [left + x1, top + y1, left + x2, top + y2]

    def _decoded(self, height: int, width: int) -> NDArray:
        if self.encoding == "png":
            png = io.BytesIO(base64.b64decode(self.code))
            return np.atleast_3d(read_picture(png, np.array)).max(axis=2) > 0
        if self.encoding == "packed columns":
            runs = _unpacked(self.code)
        else:
            runs = [int(word) for word in self.code.replace(",", " ").split()]
        if sum(runs) != height * width:
            raise ValueError("the runs do not fill the box")
        values = np.repeat(np.arange(len(runs)) % 2 == 1, runs)
        return values.reshape((height, width), order="C" if self.encoding == "rows" else "F")


def _unpacked(code: str) -> list[int]:
    """From the fourth on, COCO gives a run as its difference from the last run of its value."""
    runs: list[int] = []
    number = shift = 0
    for letter in code:
        bits = ord(letter) - ord("0")
        number += (bits % _MORE) << shift
        shift += _BITS
        if bits & _MORE:
            continue
        if bits & _SIGN:
            number -= 1 << shift
        runs.append(number + runs[-2] if len(runs) > 2 else number)
        number = shift = 0
    return runs
