"""The files of a data folder, and an account of those that are not used."""

import os
from collections import defaultdict
from pathlib import Path

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.text import count_notes
from hoglbp_torch.data import paths
from hoglbp_torch.data.marks import Kind, Mark, digest, read_mark
from hoglbp_torch.data.paths import file_name, folded, folder_of, is_image, joined, stem_of

OWN_CROPS = "This program's own crops"

_HIDDEN_STARTS = (".", "__MACOSX", "@eaDir")
_RUN_CONTENTS = ("config.toml", "data.json", "metrics.json", "plots", "synthetic-sample")
_ULTRALYTICS_TASKS = ("detect", "segment", "pose", "obb", "classify")  # its folders in runs/
_TRAINING_OUTPUT = "Output of this or another training program"
_OWN_OUTPUT = {
    Kind.DRAWING: "This program's own drawings",
    Kind.FEATURES: "This program's own feature files",
    Kind.RESULTS: "This program's own tables of results",
}


class Tree:
    """A listing of a folder and its subfolders. Files are named by their paths relative to `root`.

    Attributes:
        chosen_yaml: the YAML file that was given in place of its folder, if one was.
        images, others: the files that may be data.
        crops: the mark of each image that `--crop` saved.
        outputs: the files and folders that this or another program's commands left here.
        left_out: for each reason, the files that are not used.
        remarks: for each thing that a user should know, the files that it concerns.
    """

    def __init__(self, root: Path) -> None:
        is_yaml = root.suffix in (".yaml", ".yml") and root.is_file()
        self.chosen_yaml = root.name if is_yaml else None
        self.root = root.parent if is_yaml else root
        if not self.root.is_dir():
            raise InputError(f"{root} {'is not a folder' if root.exists() else 'does not exist'}")
        self.real_root = str(self.root.resolve())
        self.images: list[str] = []
        self.others: list[str] = []
        self.crops: dict[str, Mark] = {}
        self.outputs: list[str] = []
        self.folders: list[str] = []
        self.image_folders: set[str] = set()
        self.left_out: dict[str, list[str]] = defaultdict(list)
        self.remarks: dict[str, list[str]] = defaultdict(list)
        # Images are listed under their stem and their name, both alone and with their folder.
        self._by_stem: dict[str | tuple[str, str], list[str]] = defaultdict(list)
        self._by_name: dict[str | tuple[str, str], list[str]] = defaultdict(list)
        self._under: dict[str, list[str]] = defaultdict(list)
        self._indexed = 0  # how many of the images those three list
        self._by_folder_name: dict[object, dict[str, set[str]]] = {}
        self._folders_and_others: set[str] = set()
        self._folders_by_real_path: dict[str, str] = {}
        self._walk("")

    def path(self, file: str) -> str:
        return f"{self.root}/{file}"

    def relative(self, path: str | Path) -> str:
        """The path relative to the root, with its links resolved. It may start with `..`."""
        return Path(os.path.relpath(os.path.realpath(path), self.real_root)).as_posix()

    def has(self, path: str) -> bool:
        """Whether the listing has a folder of this path, or a file that is no image."""
        return path in self._folders_and_others

    def with_stem(self, stem: str, folder: str | None = None) -> list[str]:
        """The images with this stem and any extension, in one folder or in any."""
        self._index_new_images()
        return self._by_stem.get(_key(stem, folder), [])

    def named(self, name: str, folder: str | None = None) -> list[str]:
        """The images with this file name, in one folder or in any. It may lack its extension."""
        if not is_image(name):
            return self.with_stem(name, folder)
        self._index_new_images()
        return self._by_name.get(_key(name, folder), [])

    def images_under(self, folder: str) -> list[str]:
        self._index_new_images()
        return self._under.get(folder, [])

    def by_folder_name(self, stem: str) -> dict[str, set[str]]:
        """The images with this stem, under the folded name of each folder in their paths."""
        self._index_new_images()
        if _key(stem) not in self._by_folder_name:
            groups = self._by_folder_name[_key(stem)] = defaultdict(set)
            for image in self.with_stem(stem):
                for name in folded(folder_of(image)).split("/"):
                    groups[name].add(image)
        return self._by_folder_name[_key(stem)]

    def include(self, path: Path) -> str:
        """Add a folder or an image that may lie outside the root, and return its name here."""
        relative, real = self.relative(path), os.path.realpath(path)
        if real in self._folders_by_real_path:
            return self._folders_by_real_path[real]
        if path.is_dir():
            self._walk(relative)
        elif relative not in self.named(file_name(relative), folder_of(relative)):
            self._add_image(relative)
        return relative

    def is_unsorted_crop(self, image: str, folder_name: str) -> bool:
        """Whether the image is a crop, and the folder's name is the class that a model gave it."""
        return image in self.crops and self.crops[image].content == digest(folder_name)

    def unsorted_crops(self) -> list[str]:
        """The crops that still lie under the class that a model gave them."""
        unsorted = []
        for crop in self.crops:
            folder_names = [Path(self.real_root).name, *folder_of(crop).split("/")]
            if any(self.is_unsorted_crop(crop, name) for name in folder_names):
                unsorted.append(crop)
        return unsorted

    def crops_of_its_photos(self) -> list[str]:
        """The crops whose photo is listed too, as `a.jpg` is for `a-1.png`, wherever they lie."""
        found = []
        for crop in self.crops:
            namesakes = self.with_stem(stem_of(crop).rpartition("-")[0])
            if any(image not in self.crops for image in namesakes):
                found.append(crop)
        return found

    def require_images(self) -> None:
        if not self.images:
            raise InputError(" ".join([f"{self.root} holds no images to use.", *self.notes()]))

    def notes(self) -> list[str]:
        """A line for each reason that left files out, and for each remark."""
        left_out = self.left_out.items()
        notes = {f"Left out: {why[0].lower()}{why[1:]}": files for why, files in left_out}
        return count_notes({note: files for note, files in (notes | self.remarks).items() if files})

    def _walk(self, folder: str) -> None:
        real = os.path.realpath(self.path(folder))
        if real in self._folders_by_real_path:
            self.left_out["Links to folders that are read under another name"].append(folder)
            return
        self._folders_by_real_path[real] = folder
        self.folders.append(folder)
        self._folders_and_others.add(folder)
        subfolders, files = _list_folder(Path(real))
        if _is_our_run(Path(real), subfolders, files):
            subfolders = [name for name in subfolders if name not in _RUN_CONTENTS]
            files = [name for name in files if name not in _RUN_CONTENTS]
            self._add_output(folder or "plots", _TRAINING_OUTPUT)
        for name in files:
            self._add_file(joined(folder, name))
        # Links come last, so that a folder is read under its own name.
        for name in sorted(subfolders, key=lambda name: Path(real, name).is_symlink()):
            if _holds_yolo_runs(Path(real, name)):
                self._add_output(joined(folder, name), _TRAINING_OUTPUT)
            else:
                self._walk(joined(folder, name))

    def _add_file(self, file: str) -> None:
        mark = read_mark(self.path(file))
        if mark and mark.kind in _OWN_OUTPUT:
            self._add_output(file, _OWN_OUTPUT[mark.kind])
        elif mark and mark.kind is Kind.CROP:
            self._add_crop(file, mark)
        elif is_image(file):
            self._add_image(file)
        else:
            self.others.append(file)
            self._folders_and_others.add(file)
            if file.lower().endswith(paths.UNUSABLE_SUFFIXES):
                self.left_out["Videos, and pictures of a kind that cannot be read"].append(file)

    def _add_crop(self, file: str, mark: Mark) -> None:
        if _is_beside_its_source(file, mark):
            self._add_output(file, OWN_CROPS)
        else:
            self.crops[file] = mark
            self._add_image(file)

    def _add_output(self, path: str, reason: str) -> None:
        self.outputs.append(path)
        self.left_out[reason].append(path)

    def _add_image(self, file: str) -> None:
        self.images.append(file)
        self.image_folders.add(folder_of(file))

    def _index_new_images(self) -> None:
        """This is most of the work of listing, so it waits until an image is looked up."""
        for file in self.images[self._indexed :]:
            for folder in paths.folders_above(folder_of(file)):
                self._under[folder].append(file)
            for index, name in (self._by_stem, stem_of(file)), (self._by_name, file_name(file)):
                index[_key(name)].append(file)
                index[_key(name, folder_of(file))].append(file)
            self._by_folder_name.pop(_key(stem_of(file)), None)
        self._indexed = len(self.images)


def _key(name: str, folder: str | None = None) -> str | tuple[str, str]:
    """Tools and tables drop the spaces around a name."""
    name = folded(name.strip())
    return name if folder is None else (name, folder)


def _is_beside_its_source(crop: str, mark: Mark) -> bool:
    """Whether the crop lies where it was saved, and the listing also takes in the model's input.

    Its mark records its path from the nearest folder that held both.
    """
    names = crop.split("/")
    return any(digest("/".join(names[start:])) == mark.source for start in range(len(names)))


def _list_folder(folder: Path) -> tuple[list[str], list[str]]:
    """The names of a folder's visible subfolders and of its visible files, in natural order."""
    with os.scandir(folder) as entries:
        visible = [entry for entry in entries if not entry.name.startswith(_HIDDEN_STARTS)]
    subfolders = [entry.name for entry in visible if entry.is_dir()]
    files = [entry.name for entry in visible if not entry.is_dir()]
    return sorted(subfolders, key=paths.natural_order), sorted(files, key=paths.natural_order)


def _is_our_run(folder: Path, subfolders: list[str], files: list[str]) -> bool:
    """Whether this package saved a run or a sweep in the folder."""
    has_results = (name == "model.safetensors" or name.startswith("events.out") for name in files)
    if "config.toml" in files and any(has_results):
        return True
    return "synthetic-sample" in subfolders and any(folder.glob("*/model.safetensors"))


def _holds_yolo_runs(folder: Path) -> bool:
    """Whether Ultralytics or YOLOv5 wrote the folder. Their predictions look like annotations."""
    if (folder / "args.yaml").is_file() or (folder / "opt.yaml").is_file():
        return (folder / "weights").is_dir()
    if folder.name != "runs":
        return False
    subfolders, files = _list_folder(folder)
    has_runs = any(name in _ULTRALYTICS_TASKS for name in subfolders) or any(folder.glob("*/exp*"))
    return (has_runs or not subfolders) and not any(map(is_image, files))
