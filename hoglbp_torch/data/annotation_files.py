"""Read every annotation file of a data folder, and pair each entry with its image."""

import re
from collections import defaultdict
from typing import NamedTuple

from hoglbp_torch.core.errors import InputError, naming
from hoglbp_torch.core.files import read_text
from hoglbp_torch.data import names
from hoglbp_torch.data.formats import catalogue, yolo
from hoglbp_torch.data.formats.catalogue import Format
from hoglbp_torch.data.formats.entry import Entry
from hoglbp_torch.data.formats.yolo_project import project_of, read_projects
from hoglbp_torch.data.listing import IMAGE_SUFFIXES
from hoglbp_torch.data.pairing import described_by, referred_to
from hoglbp_torch.data.splits import Splits
from hoglbp_torch.data.tree import Tree, file_name, folder_of, stem_of, with_slashes

ORPHANS = "Annotations whose image is not there"
READABLE = "COCO, Pascal VOC, YOLO, LabelMe, CVAT's XML or CSV"

_BINARY = (".tfrecord", ".record", ".mat", ".pts")
_NOT_DATA = re.compile(r"(readme|licen[cs]e|requirements|distances)\b", re.IGNORECASE)
_IMAGE_NAME = re.compile(
    r"[^\s\"'<>,;/\\]{1,200}(?:" + "|".join(map(re.escape, IMAGE_SUFFIXES)) + ")", re.IGNORECASE
)


class Statement(NamedTuple):
    """An entry, and where it comes from."""

    file: str
    format: Format
    entry: Entry


class Annotations:
    """All that a folder's files say about its images.

    Attributes:
        of: for each image, what each file says about it.
        unreadable: files that seem to mark objects in a format that is not known.
    """

    def __init__(self, tree: Tree) -> None:
        self.tree, self.projects = tree, read_projects(tree)
        self.splits = Splits(tree, self.projects)
        self.of: dict[str, list[Statement]] = defaultdict(list)
        self.unreadable: list[str] = []
        self._yolo: dict[str, str] = {}
        self._unknown: dict[str, str] = {}

        known = self.splits.files | {project.file for project in self.projects}
        for file in tree.others:
            if file.lower().endswith(_BINARY) and described_by(tree, file):
                self.unreadable.append(file)
            elif file.lower().endswith(catalogue.SUFFIXES) and file not in known:
                self._read(file)
        self._read_yolo()
        self._account_for_the_rest()

    @property
    def mark_objects(self) -> bool:
        statements = (each for some in self.of.values() for each in some)
        has_marks = any(each.entry.marks or each.entry.skipped for each in statements)
        return has_marks or bool(self.unreadable or self.tree.left_out.get(ORPHANS))

    def refuse(self, file: str) -> InputError:
        tool = catalogue.likely_tool(self._unknown.get(file, ""))
        return InputError(
            f"{self.tree.path(file)} seems to mark objects in a format that cannot be read"
            f"{f' (perhaps that of {tool})' if tool else ''}: export the annotations as "
            f"{READABLE}; or, to learn each folder as a class, give --config auto"
        )

    def _read(self, file: str) -> None:
        if _NOT_DATA.match(file_name(file)) and not self.tree.with_stem(stem_of(file)):
            return
        if self._is_beside_instances(file):
            self.tree.left_out["COCO files for other tasks than finding objects"].append(file)
            return
        text = read_text(self.tree.path(file))
        with naming(self.tree.path(file)):
            kind, content = catalogue.identify(file, text)
            try:
                entries = kind.read(content) if kind and kind.read else []
            except KeyError as error:
                raise InputError(f"the field {error} is missing") from None
            except (TypeError, AttributeError):
                raise InputError(f"it does not have the form of {kind and kind.name}") from None

        if kind is None:
            self._unknown[file] = text[:1_000_000]
        elif kind is catalogue.YOLO:
            self._yolo[file] = text
        elif kind.read is None:
            self.tree.left_out[kind.name].append(file)
        else:
            for entry in entries:
                self._pair(Statement(file, kind, entry))

    def _is_beside_instances(self, file: str) -> bool:
        other = re.sub(
            r"(person_keypoints|stuff|panoptic|captions)(?=_\w+\.json$)", "instances", file
        )
        return other != file and other in self.tree.others

    def _pair(self, statement: Statement) -> None:
        tree, (file, kind, entry) = self.tree, statement
        if kind.by_stem:
            name = file_name(with_slashes(entry.name))
            image = described_by(tree, file)
            image = image or (described_by(tree, file, name) if name else None)
        else:
            image = referred_to(tree, file, entry.name, entry.subset)
            if kind is catalogue.LABELME:  # the pair may have been renamed since
                image = image or described_by(tree, file)
            elif kind is catalogue.BOX_LINES:
                image = image or referred_to(tree, file, stem_of(entry.name))
        if image is None:
            is_own_file = kind.by_stem or kind is catalogue.LABELME
            tree.left_out[ORPHANS].append(file if is_own_file else f"{entry.name} in {file}")
            return

        earlier = next((each.entry for each in self.of[image] if each.file == file), None)
        if earlier is None:
            self.of[image].append(statement)
        elif len({folder_of(with_slashes(each.name)) for each in (earlier, entry)} - {""}) > 1:
            raise InputError(
                f"{tree.path(file)} lists {earlier.name} and {entry.name}, but there is only "
                f"{image}: put each image in the folder that the file gives"
            )
        else:
            earlier.marks += entry.marks

    def _read_yolo(self) -> None:
        """Only all of a set's rows together tell outlines from poses."""
        tree = self.tree
        folders = {folder_of(file) for file in self._yolo if described_by(tree, file)}
        texts = {}
        for file, text in (self._yolo | self._unknown).items():
            in_labels = "labels" in folder_of(file).lower().split("/")
            if (in_labels or folder_of(file) in folders) and file.lower().endswith(".txt"):
                # An empty file is a label too, and a malformed one must not be passed over.
                is_label = not text.strip() or (folders and described_by(tree, file))
                if file in self._yolo or is_label:
                    texts[file] = text
        self._unknown = {f: t for f, t in (self._unknown | self._yolo).items() if f not in texts}

        by_project = defaultdict(list)
        projects = {
            folder: project_of(folder, self.projects) for folder in {*map(folder_of, texts)}
        }
        for file, text in texts.items():
            project = projects[folder_of(file)]
            with naming(tree.path(file)):
                by_project[project and project.file].append((file, yolo.read_numbers(text)))
        for files in by_project.values():
            project = projects[folder_of(files[0][0])]
            is_pose = project.is_pose if project else None
            if is_pose is None:
                with naming(tree.path(folder_of(files[0][0]))):
                    is_pose = yolo.hold_keypoints([row for _, rows in files for _, row in rows])
                if is_pose:
                    tree.remarks["Rows read as a box and then keypoints"] += [f for f, _ in files]
            for file, rows in files:
                with naming(tree.path(file)):
                    entry = yolo.read_yolo(rows, project.names if project else {}, is_pose)
                self._pair(Statement(file, catalogue.YOLO, entry))

    def _account_for_the_rest(self) -> None:
        for file, text in self._unknown.items():
            named = (found[0] for found in _IMAGE_NAME.finditer(text[:100_000]))
            first_words = (re.split(r"[,;\s]", line)[0] for line in text[:5000].splitlines()[1:])
            is_about_images = described_by(self.tree, file) or any(
                self.tree.named(name) for name in (*named, *first_words) if not name.isdecimal()
            )
            if is_about_images and catalogue.gives_places(file, text):
                self.unreadable.append(file)
            elif "ImageSets" not in file and not names.sign_of(stem_of(file)):
                self.tree.left_out["Files that mark no objects"].append(file)
