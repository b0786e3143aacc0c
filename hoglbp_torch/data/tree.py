"""All the files under a data folder, and the annotations among them, in any tool's layout."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.files import read_text
from hoglbp_torch.data import formats, names
from hoglbp_torch.data.formats import Entry
from hoglbp_torch.data.images import find_files, is_image

_YOLO_LINE = re.compile(r"\d+(\.0*)?(\s+[-+.,\de]+){4,}")


class Tree:
    """Files are named by their paths relative to `root`."""

    def __init__(self, root: Path) -> None:
        self.root, self.files = root, list(find_files(root))
        self.images = [file for file in self.files if is_image(file)]
        self._by_name = defaultdict(list)
        for image in self.images:
            name = folded(image.rpartition("/")[2])
            self._by_name[name].append(image)
            self._by_name[f"{name.rpartition('.')[0]}.*"].append(image)

    def with_suffix(self, *suffixes: str) -> list[Path]:
        return [self.root / file for file in self.files if file.lower().endswith(suffixes)]

    def relative(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def named(self, name: str) -> list[str]:
        """The images with this file name, in any folder. `stem.*` stands for any extension."""
        return self._by_name.get(folded(name.replace("\\", "/").rpartition("/")[2]), [])

    def find(self, source: Path, *options: str) -> str | None:
        """The image that a file refers to. Of several with one name, the nearest in the tree."""
        for name in options:
            written = name.replace("\\", "/")
            candidates = [
                each for each in self.named(name) if self._could_be(each, source, written)
            ]
            if len(candidates) > 1:
                nearness = {each: self._nearness(each, source, written) for each in candidates}
                candidates = [
                    each for each in candidates if nearness[each] == max(nearness.values())
                ]
            if len(candidates) > 1:
                raise InputError(f"{source} could mean {' or '.join(candidates[:2])}: rename one")
            if candidates:
                return candidates[0]
        return None

    def _could_be(self, image: str, source: Path, written: str) -> bool:
        """Not if the reference plainly leads elsewhere, to an image that is missing."""
        if self._describes_image(source):
            parts = {part_in(folder_of(each)) for each in (image, self.relative(source))}
            return len(parts - {None}) < 2
        folder = source.parent / folder_of(written)
        return (
            "/" not in written or not folder.is_dir() or folder.samefile((self.root / image).parent)
        )

    def _nearness(self, image: str, source: Path, written: str) -> tuple:
        own, folder = self.relative(source), folder_of(image)
        return (
            "/" in written and f"/{image}".endswith(f"/{written}"),
            part_in(folder) == part_in(own) is not None,
            len({*own.split("/")[:-1], *written.split("/")[:-1]}.intersection(folder.split("/"))),
            "images" in folder.lower(),  # as against VOC's SegmentationClass
            -folder.count("/") - bool(folder),
            image.rpartition("/")[2] == written,
        )

    def annotations(self) -> Iterator[Entry]:
        """A file that does not look like an annotation is passed over, however it is damaged."""
        for path in self.with_suffix(".xml"):
            if re.search(r"<(annotation|dataset)\b", _head(path)) or self._describes_image(path):
                yield from formats.read_xml(path)
        for path in self.with_suffix(".json"):
            if re.search(r'"(images|annotations|categories|licenses|info)"\s*:', _head(path)):
                yield from formats.read_coco(path)
        for path in self.box_lists():
            yield from formats.read_box_lines(path)
        class_names = cache(self._yolo_classes)
        for path in self.yolo_files():
            yield formats.read_yolo(path, *class_names(path.parent))

    def box_lists(self) -> list[Path]:
        def lists_boxes(path: Path) -> bool:
            lines = (formats.BOX_LINE.fullmatch(line.strip()) for line in _head(path).splitlines())
            return any(line and is_image(line[1]) and line[5][-1].isdigit() for line in lines)

        texts = [path for path in self.with_suffix(".txt") if not self._describes_image(path)]
        return [path for path in texts if path.name.lower() == "boxes.txt" or lists_boxes(path)]

    def yolo_files(self) -> list[Path]:
        texts = [path for path in self.with_suffix(".txt") if self._describes_image(path)]
        is_yolo = any(
            "labels" in self.relative(path).split("/") or _YOLO_LINE.match(_head(path).strip())
            for path in texts
        )
        return texts if is_yolo else []

    def _describes_image(self, path: Path) -> bool:
        return bool(self.named(f"{path.stem}.*"))

    def _yolo_classes(self, folder: Path) -> tuple[dict[int, str], bool]:
        """The class names that hold in a folder, and whether its lines end in keypoints."""
        import yaml

        def nearness(path: Path) -> tuple:
            stock = path.stem in ("coco", "voc", "openimages", "9k")  # they come with Darknet
            return not stock, folder.is_relative_to(path.parent), len(path.parts)

        lists = self.with_suffix(".yaml", ".yml", ".names", ".labels", "classes.txt")
        for path in sorted(lists, key=nearness, reverse=True):
            if path.suffix.lower() not in (".yaml", ".yml"):
                return dict(enumerate(map(str.strip, read_text(path).strip().splitlines()))), False
            try:
                content = yaml.load(read_text(path), yaml.BaseLoader)  # all values stay text
                if isinstance(content, dict) and isinstance(
                    listed := content.get("names"), list | dict
                ):
                    pairs = listed.items() if isinstance(listed, dict) else enumerate(listed)
                    return {int(key): str(name) for key, name in pairs}, "kpt_shape" in content
            except (yaml.YAMLError, ValueError) as error:
                raise InputError(
                    f"{path}: its names cannot be read: {' '.join(str(error).split())}"
                ) from None
        return {}, False

    def listed_parts(self) -> dict[str, str]:
        """The part of each image that VOC's ImageSets or Darknet's train.txt and valid.txt list."""
        parts = {}
        for wanted in "trainval", "train", "validation", "test":  # the later, the more specific
            for path in self.with_suffix(".txt"):
                stem, sets = path.stem.lower(), path.parent.name
                is_list = names.part_of(stem) == wanted and names.without_part(stem) in (
                    "",
                    "autosplit",
                )
                if (is_list or stem == wanted) and sets not in ("Layout", "Segmentation", "Action"):
                    for line in filter(None, map(str.strip, read_text(path).splitlines())):
                        if image := self.find(path, line, f"{line}.*"):
                            parts[image] = wanted.replace("trainval", "train")
        return parts


def folder_of(path: str) -> str:
    return path.rpartition("/")[0]


def part_in(path: str) -> str | None:
    """The part that a relative path's innermost such folder or file names."""
    return next(filter(None, map(names.part_of, path.split("/")[::-1])), None)


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _head(path: Path) -> str:
    with path.open(encoding="utf-8-sig", errors="ignore") as file:
        return file.read(4096).replace("\0", "")
