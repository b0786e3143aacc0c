"""Count both kinds of mistake that the check for copies makes, on real photos.

Every second image of a set is known, so that a video's neighbouring frames lie on both sides.
The check's settings were chosen on other images.
"""

import io
from collections.abc import Callable, Iterable
from pathlib import Path

from numpy.typing import NDArray
from PIL import Image

from benchmarks.timing import print_table
from hoglbp_torch.data.copies import Copies, find_copies
from hoglbp_torch.data.fingerprints import as_fingerprints, fingerprint
from hoglbp_torch.data.inputs import as_image
from hoglbp_torch.data.paths import natural_order

SETS = {
    "bottles": "bottles/test/*/*",
    "tiles": "tiles/test/*/*",
    "buildings": "buildings/3[1-5]/*",
    "chess": "chess/[tv][ea]*/images/*",
    "orl": "orl/s3?/*",
    "signs": "signs/test/*/*",
    "clothes": "clothes/test/*/*",
}


def _saved(picture: Image.Image, kind: str, quality: int) -> Image.Image:
    file = io.BytesIO()
    picture.save(file, kind, quality=quality)
    return Image.open(file)


def _scaled(picture: Image.Image, zoom: float, method: Image.Resampling) -> Image.Image:
    return picture.resize((round(picture.width * zoom), round(picture.height * zoom)), method)


CONVERSIONS: dict[str, Callable[[Image.Image], Image.Image]] = {
    "JPEG 90": lambda picture: _saved(picture, "JPEG", 90),
    "JPEG 75": lambda picture: _saved(picture, "JPEG", 75),
    "JPEG 50": lambda picture: _saved(picture, "JPEG", 50),
    "WebP 80": lambda picture: _saved(picture, "WEBP", 80),
    "Grey": lambda picture: picture.convert("L"),
    "Half size": lambda picture: _scaled(picture, 0.5, Image.Resampling.BICUBIC),
    "224 x 224": lambda picture: picture.resize((224, 224), Image.Resampling.LANCZOS),
    "0.8, unfiltered": lambda picture: _scaled(picture, 0.8, Image.Resampling.NEAREST),
}


def run(data: Path) -> None:
    rows = []
    for name, pattern in SETS.items():
        files = sorted(map(str, data.glob(pattern)), key=natural_order)
        pictures = [Image.open(file).copy() for file in files[: len(files) // 2 * 2]]
        originals, others = pictures[::2], pictures[1::2]
        known = _fingerprints(originals)
        queries = [others, *(map(convert, originals) for convert in CONVERSIONS.values())]
        cells = [_counts(find_copies(_fingerprints(each), known)) for each in queries]
        rows.append([name, str(len(known)), *cells])
    title = "Left out as copies (and scored, but named as possible copies)"
    print_table(title, ["Set", "Images", "Other photos", *CONVERSIONS], rows)


def _fingerprints(pictures: Iterable[Image.Image]) -> NDArray:
    return as_fingerprints([fingerprint(as_image(picture)) for picture in pictures])


def _counts(copies: Copies) -> str:
    certain, possible = copies.certain.sum(), copies.possible.sum()
    return f"{certain} ({possible})" if possible else str(certain)
