"""Files with more than eight bits to a colour channel, which Pillow cuts short or scrambles."""

from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data.convert import as_bytes


def require_within_limit(width: int, height: int) -> None:
    if Image.MAX_IMAGE_PIXELS and width * height > Image.MAX_IMAGE_PIXELS:
        raise Image.DecompressionBombError


def at_full_depth(picture: Image.Image, stream: BinaryIO) -> Image.Image:
    """The picture as it is or, if it has deep colour, made from all of its bits."""
    if picture.mode not in ("RGB", "RGBA"):
        return picture
    if picture.format == "PNG" and ";16" in str(getattr(picture, "tile", "")):
        import imagecodecs

        orientation = picture.getexif().get(ExifTags.Base.Orientation, 1)
        stream.seek(0)
        return _as_picture(imagecodecs.png_decode(stream.read()), orientation)
    if max(getattr(picture, "tag_v2", {}).get(ExifTags.Base.BitsPerSample, [8])) > 8:
        return read_tiff(stream, picture.tell())
    return picture


def read_tiff(stream: BinaryIO, number: int | None = None) -> Image.Image:
    """One page, of any type of number and in either order of its axes."""
    import tifffile

    stream.seek(0)
    with tifffile.TiffFile(stream, name="image") as file:
        if not len(file.pages):
            raise ValueError("it has no page")
        if number is None and (count := len(file.series[0].pages)) > 1:
            raise InputError(f"it holds {count} pages: save each as a file of its own")
        page = file.pages[number or 0].aspage()
        require_within_limit(page.imagewidth, page.imagelength)
        is_colour = page.photometric == tifffile.PHOTOMETRIC.RGB and page.samplesperpixel <= 4
        if not is_colour and page.samplesperpixel > 1:
            raise InputError(
                f"it has {page.samplesperpixel} channels that are not red, green and blue: "
                "save it as RGB or grey"
            )
        pixels = np.moveaxis(page.asarray(), 0, 2) if page.axes == "SYX" else page.asarray()
        has_alpha = any(page.extrasamples)
        pixels = pixels[..., :3] if is_colour and not has_alpha else pixels
        return _as_picture(pixels, int(page.tags.valueof("Orientation", 1)))


def _as_picture(pixels: NDArray, orientation: int) -> Image.Image:
    if pixels.ndim == 3 and pixels.shape[2] in (2, 4):  # alpha has a range of its own
        pixels = np.dstack([as_bytes(pixels[..., :-1]), as_bytes(pixels[..., -1])])
    picture = Image.fromarray(as_bytes(pixels))
    picture.getexif()[ExifTags.Base.Orientation] = orientation
    return picture
