"""Cut each box of a result out of its image, and save it."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.core import boxes as box
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data.images import read_image, to_pil
from hoglbp_torch.data.inputs import common_folder, folders_of
from hoglbp_torch.data.items import Item
from hoglbp_torch.data.marks import Kind, Mark, digest, own_file, write_png
from hoglbp_torch.data.paths import clipped_name, folded
from hoglbp_torch.data.sources import stem_of_input
from hoglbp_torch.task.result import Objects

# What some file system forbids in a name, and the start of a name that is reserved or hidden.
_UNSAFE = re.compile(
    r'[\x00-\x1f<>:"/\\|?*]|^[.\s]|[.\s]$'
    r"|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$)|__macosx|@eadir)",
    re.IGNORECASE,
)
_LONGEST_NAME = 200  # in bytes, which leaves room for numbers within the usual limit of 255


def cut(image: Tensor, corners: NDArray) -> Tensor:
    """The whole pixels nearest a box, and at least one."""
    height, width = image.shape[1:]
    x1, y1, x2, y2 = box.clipped(corners.round(), height, width).astype(int).tolist()
    x1, y1 = min(x1, width - 1), min(y1, height - 1)
    return image[:, y1 : max(y2, y1 + 1), x1 : max(x2, x1 + 1)]


class CropFolder:
    """Saves each box under its class, and there in its photo's subfolder. It replaces no file."""

    def __init__(self, folder: Path, inputs: Sequence[str | Path], classes: Sequence[str]) -> None:
        if folder.is_file():
            raise InputError(f"--crop {folder} is a file: name a folder")
        self.folder = folder
        self.base = common_folder(inputs)
        self.class_folders = _folder_names(classes)
        real_inputs = [Path(each).resolve() for each in folders_of(inputs)]
        self._around_inputs = {above for each in real_inputs for above in (each, *each.parents)}

    def save(self, item: Item, result: Objects) -> None:
        if item.frame and item.frame.is_streamed:
            source = Path(stem_of_input(str(result.source)))
        else:
            source = Path(os.path.relpath(str(result.source), self.base))
        stem = clipped_name(source.stem, _LONGEST_NAME)
        if result.frame is not None:
            stem += f"-frame{result.frame}"
        boxes = result["boxes"].numpy()
        numbers = result["ids"].tolist() if "ids" in result else range(1, len(boxes) + 1)
        image = item.whole()
        for number, corners, name in zip(numbers, boxes, result.names, strict=True):
            class_folder = self.class_folders[str(name)]
            folder = self.folder / class_folder / source.parent
            crop = cut(image, corners).cpu().expand(3, -1, -1)
            if path := _free_path(folder, f"{stem}-{number}", crop):
                mark = Mark(Kind.CROP, digest(self._place(path)), digest(class_folder))
                with own_file(path) as file:
                    write_png(to_pil(crop), file, mark)

    def _place(self, path: Path) -> str:
        """A crop's path from the nearest folder that also holds an input."""
        path = path.resolve()
        shared = (above for above in path.parents if above in self._around_inputs)
        return path.relative_to(next(shared, path.anchor)).as_posix()


def _folder_names(classes: Sequence[str]) -> dict[str, str]:
    """A folder's name for each class. It is safe on any system, and no other class shares it."""
    safe = {name: _UNSAFE.sub("_", clipped_name(name, _LONGEST_NAME)) or "_" for name in classes}
    uses = Counter(map(folded, safe.values()))
    return {
        name: folder if uses[folded(folder)] == 1 else f"{folder}-{digest(name)[:6]}"
        for name, folder in safe.items()
    }


def _free_path(folder: Path, stem: str, crop: Tensor) -> Path | None:
    """The first of stem.png, stem-2.png, ... that is free. None if the crop is already there."""
    for attempt in count(1):
        path = folder / (f"{stem}.png" if attempt == 1 else f"{stem}-{attempt}.png")
        if not os.path.lexists(path):
            break
        with suppress(InputError):
            if read_image(path).equal(crop):
                return None
    return path
