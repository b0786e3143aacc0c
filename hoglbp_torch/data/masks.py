"""Photos in `images/`, their masks in `masks/`, and their objects' distances in a table."""

import csv
import io
import math
import re
from collections import defaultdict
from functools import reduce
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.files import read_text
from hoglbp_torch.data.convert import upright
from hoglbp_torch.data.dataset import Dataset, Sample
from hoglbp_torch.data.images import is_image, read_picture, require_folder
from hoglbp_torch.data.tree import Tree, folded, part_in

_NAME_COLUMNS = ("image", "file", "filename", "file name", "name", "photo")
_DISTANCE_COLUMNS = re.compile(r"(metres|meters|distance|depth)([ _(\[]+(m|metres|meters)[)\]]?)?")


class Row(NamedTuple):
    folder: str
    distance: float


class Masked(Sample):
    mask: str
    distances: list[float] | None = None

    @property
    def mask_path(self) -> Path:
        return Path(self.root, self.mask)

    @property
    def truth(self) -> str:
        depths = " and ".join(f"{depth:g} m" for depth in self.distances or [])
        return f"measured at {depths}" if depths else "judged by its mask"


def read_masked(root: Path) -> Dataset[Masked]:
    require_folder(root)
    tree, dataset = Tree(root), Dataset[Masked](str(root.resolve()), [], [], "locator")
    masks = defaultdict(list)
    for file in tree.files:
        if "masks" in _folders(file) and (is_image(file) or file.lower().endswith(".npy")):
            masks[_key(file, "masks")].append(file)
    photos = [
        image
        for image in tree.images
        if "images" in _folders(image) and "masks" not in _folders(image)
    ]
    if not photos or not masks:
        raise InputError(f"{root} needs photos in images/ and a mask for each in masks/")
    paths = [path for path in tree.with_suffix(".csv") if path.stem.lower() == "distances"]
    tables = {path.parent: (path, read_distances(path)) for path in paths}

    for photo in photos:
        key = _key(photo, "images")
        endings = "", folded(PurePosixPath(photo).suffix), "_mask", "-mask", ".mask"
        found = next((masks[key + ending] for ending in endings if key + ending in masks), [])
        if len(found) != 1:
            problem = (
                f"two masks, {' and '.join(found)}"
                if found
                else "no mask of the same name in masks/"
            )
            raise InputError(f"{root / photo} has {problem}")
        sample = Masked(found[0], file=photo, root=dataset.root)
        if above := [folder for folder in (root / photo).parents if folder in tables]:
            table, rows = tables[above[0]]
            listed = _listed(rows, photo)
            sample.distances = [value for value in listed if 0 < value < math.inf]
            if len(sample.distances) < max(len(listed), 1) and read_mask(root / sample.mask).any():
                problem = "is not a number above 0" if listed else "is missing"
                raise InputError(f"{table}: the distance for {photo} {problem}")
        is_test = part_in(photo.rpartition("/")[0]) in ("test", "validation")
        (dataset.test if is_test else dataset.train).append(sample)
    return dataset


def _listed(rows: dict[str, list[Row]], photo: str) -> list[float]:
    """A photo's distances. A row may leave out the extension, and any of the folders."""
    name = folded(photo.rpartition("/")[2])
    for key in name, name.rpartition(".")[0]:
        own = {*_folders(folded(photo))}
        near = [
            row for row in rows.get(key, []) if part_in(row.folder) in (None, *map(part_in, own))
        ]
        if near := [row for row in near if {*row.folder.split("/")} <= own | {""}] or near:
            return [row.distance for row in near]
    return []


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
        if values.ndim not in (2, 3) or values.dtype.kind not in "buif" or not values.size:
            raise InputError(f"{path} must hold height x width numbers, not {values.shape}")
        if not np.isfinite(values).all():
            raise InputError(f"{path} holds NaN: use 0 for the background")
        values = np.moveaxis(values, 0, 2) if values.ndim == 3 and len(values) == 3 else values
    is_jpeg = path.suffix.lower() in (".jpg", ".jpeg")
    shades = reduce(np.maximum, np.moveaxis(values, 2, 0)) if values.ndim == 3 else values
    if values.ndim == 3 and shades.min() > 16 * is_jpeg:  # with no black, the commonest colour
        colours, counts = np.unique(
            values[::8, ::8].reshape(-1, values.shape[2]), axis=0, return_counts=True
        )
        shades = np.abs(values - colours[counts.argmax()].astype(float)).max(axis=2)
    # A few distinct values are labels. Many are one object with soft edges, or with JPEG noise.
    if is_jpeg or len(np.unique(shades[shades > 0])) > 16:
        return shades > max(shades.max() / 2, 16 * is_jpeg)
    return shades > 0


def _mask_values(picture: Image.Image) -> NDArray:
    picture = upright(picture)
    if picture.has_transparency_data:
        alpha = np.array(picture.convert("RGBA"))[..., 3]
        if alpha.min() < 128:  # painted on a clear layer
            return alpha
    is_plain = picture.mode in ("1", "L", "F") or picture.mode.startswith("I")
    return np.array(picture if is_plain else picture.convert("RGB"))


def read_distances(path: Path) -> dict[str, list[Row]]:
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


def _distances(path: Path, rows: list[list[str]], name: int, value: int) -> dict[str, list[Row]]:
    distances = defaultdict(list)
    header, *body = rows
    while not header[-1]:
        header.pop()
    for row in filter(any, body):
        cells = row + [""] * len(header)
        if any(cells[len(header) :]):
            raise InputError(
                f"{path}: the row of {cells[name]} has too many cells; write 2.5, not 2,5"
            )
        number = re.fullmatch(r"(\+?\d*[.,]?\d+(?:e[-+]?\d+)?)\s*m?", cells[value], re.IGNORECASE)
        folder, _, photo = folded(cells[name]).replace("\\", "/").rpartition("/")
        distance = float(number[1].replace(",", ".")) if number else math.nan
        distances[photo].append(Row(folder, distance))
    return distances
