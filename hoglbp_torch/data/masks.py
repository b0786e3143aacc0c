"""Photos in `images/`, their masks in `masks/`, and their objects' distances in a table."""

import csv
import io
import math
import re
from collections import defaultdict
from pathlib import Path, PurePosixPath

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from hoglbp_torch.data.dataset import Dataset, Sample
from hoglbp_torch.data.images import is_image, read_picture, require_folder
from hoglbp_torch.data.tree import Tree, folded, part_in
from hoglbp_torch.errors import InputError
from hoglbp_torch.files import read_text

_NAME_COLUMNS = ("image", "file", "filename", "file name", "name", "photo")
_DISTANCE_COLUMNS = re.compile(r"(metres|meters|distance|depth)([ _(\[]+(m|metres|meters)[)\]]?)?")


class Masked(Sample):
    mask: str
    distances: list[float] | None = None


def read_masked(root: Path) -> Dataset[Masked]:
    require_folder(root)
    tree, dataset = Tree(root), Dataset[Masked](str(root.resolve()), [], [])
    masks = defaultdict(list)
    for file in tree.files:
        if "masks" in _folders(file) and (is_image(file) or file.lower().endswith(".npy")):
            masks[re.sub(r"[_.-]mask$", "", _key(file, "masks"))].append(file)
    photos = [
        image
        for image in tree.images
        if "images" in _folders(image) and "masks" not in _folders(image)
    ]
    if not photos or not masks:
        raise InputError(f"{root} needs photos in images/ and a mask for each in masks/")
    tables = {
        path.parent: (path, read_distances(path)) for path in tree.with_suffix("distances.csv")
    }

    for photo in photos:
        key = _key(photo, "images")
        found = masks.get(key) or masks.get(key + folded(PurePosixPath(photo).suffix), [])
        if len(found) != 1:
            problem = (
                f"two masks, {' and '.join(found)}"
                if found
                else "no mask of the same name in masks/"
            )
            raise InputError(f"{root / photo} has {problem}")
        sample = Masked(photo, found[0])
        if above := [folder for folder in (root / photo).parents if folder in tables]:
            table, rows = tables[above[0]]
            name = folded(photo.rpartition("/")[2])
            listed = rows.get(name) or rows.get(name.rpartition(".")[0], [])
            sample.distances = [value for value in listed if 0 < value < math.inf]
            if len(sample.distances) < max(len(listed), 1) and read_mask(root / sample.mask).any():
                problem = "is not a number above 0" if listed else "is missing"
                raise InputError(f"{table}: the distance for {photo} {problem}")
        is_test = part_in(photo.rpartition("/")[0]) in ("test", "validation")
        (dataset.test if is_test else dataset.train).append(sample)
    return dataset


def _folders(file: str) -> list[str]:
    return file.lower().split("/")[:-1]


def _key(file: str, folder: str) -> str:
    """A path without its extension and without the one folder that photo and mask differ in."""
    return "/".join(
        [name for name in _folders(file) if name != folder] + [folded(PurePosixPath(file).stem)]
    )


def read_mask(path: Path) -> NDArray:
    """H x W, true on the object."""
    if path.suffix.lower() != ".npy":
        values = read_picture(path, _mask_values)
    else:
        try:
            values = np.load(path).squeeze()
        except (ValueError, EOFError) as error:
            raise InputError(f"{path} is not a plain NumPy array: {error}") from None
        if values.ndim not in (2, 3) or values.dtype.kind not in "buif":
            raise InputError(f"{path} must hold height x width numbers, not {values.shape}")
    values = values.max(axis=2) if values.ndim == 3 else values
    top = values.max()
    # Small whole numbers are labels. Anything else is a shade, with soft edges or JPEG noise.
    is_jpeg = path.suffix.lower() in (".jpg", ".jpeg")
    return values > (0 if values.dtype.kind != "f" and top < 32 and not is_jpeg else top / 2)


def _mask_values(picture: Image.Image) -> NDArray:
    picture = ImageOps.exif_transpose(picture)
    if picture.mode in ("P", "PA") or picture.has_transparency_data:
        pixels = np.array(picture.convert("RGBA"))
        if pixels[..., 3].min() < 128:  # painted on a clear layer
            return pixels[..., 3]
        if picture.mode == "P" and pixels[..., :3].max(axis=2).min() >= 32:  # no entry is black
            return np.array(picture) > 0
        return pixels[..., :3] if picture.mode != "P" else pixels[..., :3].max(axis=2) >= 32
    return np.array(picture.convert("RGB") if picture.mode == "CMYK" else picture)


def read_distances(path: Path) -> dict[str, list[float]]:
    """Each photo's distances, by its folded file name. What is not a number becomes NaN."""
    text = read_text(path)
    for delimiter in ";\t,|":
        rows = [
            [cell.strip() for cell in row]
            for row in csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        ]
        for start, row in enumerate(rows):
            titles = [cell.casefold() for cell in row]
            names = [index for index, title in enumerate(titles) if title in _NAME_COLUMNS]
            values = [
                index for index, title in enumerate(titles) if _DISTANCE_COLUMNS.fullmatch(title)
            ]
            if names and values:
                return _distances(path, rows[start:], names[0], values[0])
    raise InputError(f"{path} needs a header row with the columns image and metres")


def _distances(path: Path, rows: list[list[str]], name: int, value: int) -> dict[str, list[float]]:
    distances = defaultdict(list)
    header, *body = rows
    for row in filter(any, body):
        cells = row + [""] * len(header)
        if any(cells[len(header) :]):
            raise InputError(
                f"{path}: the row of {cells[name]} has too many cells; write 2.5, not 2,5"
            )
        number = re.fullmatch(r"(\+?\d*[.,]?\d+(?:e[-+]?\d+)?)\s*m?", cells[value], re.IGNORECASE)
        photo = folded(re.split(r"[/\\]", cells[name])[-1])
        distances[photo].append(float(number[1].replace(",", ".")) if number else math.nan)
    return distances
