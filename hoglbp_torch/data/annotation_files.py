"""Read every annotation file of a data folder, and pair its records with their images."""

import re
from collections import defaultdict
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from hoglbp_torch.core.errors import InputError, naming
from hoglbp_torch.core.files import read_text
from hoglbp_torch.data import paths
from hoglbp_torch.data.formats import registry, yolo
from hoglbp_torch.data.formats.records import UNKNOWN, Format, ImageRecord
from hoglbp_torch.data.formats.yolo_marks import TreeRecords
from hoglbp_torch.data.labelling_log import LabellingLog
from hoglbp_torch.data.marks import Kind, Mark
from hoglbp_torch.data.names import polarity_of
from hoglbp_torch.data.pairing import image_at_path, image_of_file, images_by_source
from hoglbp_torch.data.paths import file_name, folder_of, stem_of, with_slashes
from hoglbp_torch.data.splits import Splits
from hoglbp_torch.data.tree import Tree

ORPHANS = "Annotations whose image is not there"
WITHOUT_OBJECTS = "Files that annotate no objects"
READABLE = "COCO, Pascal VOC, YOLO, LabelMe, CVAT's XML or CSV"

_FRAMES = "Results for the frames of videos"
_UNMATCHED = "Model-labelled boxes that match no one image"
_BINARY_SUFFIXES = (".tfrecord", ".record", ".mat", ".pts")
_NOT_ANNOTATIONS = re.compile(r"(?i)(readme|licen[cs]e|requirements)\b.*\.txt|distances\b.*")
_OTHER_COCO_TASK = re.compile(r"(person_keypoints|stuff|panoptic|captions)(?=_\w+\.json$)")
_IMAGE_NAME = re.compile(r"[^\s\"'<>,;/\\]{1,200}" + paths.IMAGE_SUFFIX_PATTERN, re.IGNORECASE)
_KEPT_CHARACTERS = 1_000_000  # of a file in an unknown format
_NUMBER_OR_WORD = re.compile(r"(\d[\d.]*(?:e[-+]?\d+)?)|[^\W\d]\w*", re.IGNORECASE)
_MANY_NUMBER_FILES = 10  # so many are labels, even if most images have none


class AnnotationIndex:
    """The annotations in a data folder, by image.

    Attributes:
        records: for each image, a record from each of the user's files that describes it.
        model_labelled: for each image, a record by a model that nobody has changed or confirmed.
        all_model_labelled: for each image, every such record, since several runs may have left one.
        unreadable: the files that seem to annotate objects in an unknown format.
    """

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.projects = yolo.read_projects(tree)
        self.splits = Splits(tree, self.projects)
        self.labelling_log = LabellingLog(tree)
        self.records: dict[str, list[ImageRecord]] = defaultdict(list)
        self.model_labelled: dict[str, ImageRecord] = {}
        self.all_model_labelled: dict[str, list[ImageRecord]] = defaultdict(list)
        self.unreadable: list[str] = []
        self._yolo_records = TreeRecords(tree)
        self._yolo_marks: dict[str, tuple[Mark, str]] = {}  # a mark, and the file that holds it
        self._images_by_source = cache(partial(images_by_source, tree))
        self._yolo_texts: dict[str, str] = {}
        self._unknown_texts: dict[str, str] = {}

        already_read = self.splits.files | {project.file for project in self.projects}
        for file in tree.others:
            if file.lower().endswith(_BINARY_SUFFIXES) and image_of_file(tree, file):
                self.unreadable.append(file)
            elif file.lower().endswith(registry.SUFFIXES) and file not in already_read:
                self._read(file)
        self._read_yolo_labels()

        for file, text in self._unknown_texts.items():
            if self._mentions_images(file, text) and registry.has_positions(file, text):
                self.unreadable.append(file)
            elif "ImageSets" not in file and polarity_of(stem_of(file)) != "positive":
                tree.left_out[WITHOUT_OBJECTS].append(file)
        self.all_records = [record for records in self.records.values() for record in records]
        self.has_boxes = any(record.annotations for record in self.all_records)

    @property
    def is_about_objects(self) -> bool:
        """Whether any file annotates objects, even if its annotations cannot be used."""
        has_shapes = self.has_boxes or any(record.skipped_shapes for record in self.all_records)
        return has_shapes or bool(self.unreadable or self.tree.left_out.get(ORPHANS))

    @property
    def format_names(self) -> str:
        models = [each for image, each in self.model_labelled.items() if image not in self.records]
        return " and ".join(dict.fromkeys(each.format.name for each in self.all_records + models))

    def require_no_number_files(self) -> None:
        """Stop if the images have files of numbers, which are labels of some unknown kind."""
        tree = self.tree
        records = [*self.all_records, *self.model_labelled.values()]
        known = {*self.splits.files, *self._yolo_marks, *(record.file for record in records)}
        files = [file for file in tree.others if file not in known]
        files = [file for file in files if _is_named_for_an_image(tree, file)]
        files = [file for file in files if _holds_numbers(Path(tree.path(file)))]
        if len(files) > 1 and len(files) >= min(len(tree.images) / 2, _MANY_NUMBER_FILES):
            raise self.unreadable_error(files[0])

    def unreadable_error(self, file: str) -> InputError:
        text = self._unknown_texts.get(file, "")
        tools = [tool for keyword, tool in registry.TOOLS_BY_KEYWORD.items() if keyword in text]
        guess = f" (perhaps that of {tools[0]})" if tools else ""
        return InputError(
            f"{self.tree.path(file)} seems to annotate objects in a format that cannot be read"
            f"{guess}: export the annotations as {READABLE}; or, to learn each folder as a class, "
            "give --config auto"
        )

    def _read(self, file: str) -> None:
        tree = self.tree
        is_about_the_data = _NOT_ANNOTATIONS.fullmatch(file_name(file))
        if is_about_the_data and not tree.with_stem(stem_of(file)):
            return
        instances_file = _OTHER_COCO_TASK.sub("instances", file)
        if instances_file != file and tree.has(instances_file):
            tree.left_out["COCO files for other tasks than finding objects"].append(file)
            return
        text = read_text(tree.path(file))
        if file.endswith(".txt") and (found := self._yolo_records.find(file, text)):
            self._yolo_texts[file], self._yolo_marks[file] = text, found
            return
        with naming(tree.path(file)):
            format, records = registry.read_records(file, text)

        if format is UNKNOWN:
            self._unknown_texts[file] = text[:_KEPT_CHARACTERS]
        elif format is registry.YOLO:
            self._yolo_texts[file] = text
        elif format.read is None:
            tree.left_out[format.name].append(file)
        for record in records:
            self._add(record, file, format)

    def _add(self, record: ImageRecord, file: str, format: Format) -> None:
        record.file, record.format = file, format
        if record.mark and record.mark.kind is Kind.FRAME:
            self.tree.left_out[_FRAMES].append(record.place)
            return
        if record.is_model_labelled:
            self._add_model_labelled(record)
            return
        image = self._image_of(record)
        if image is None:
            self.tree.left_out[ORPHANS].append(record.place)
            return

        earlier = next((other for other in self.records[image] if other.file == file), None)
        if earlier is None:
            self.records[image].append(record)
            return
        written_folders = {folder_of(with_slashes(each.name)) for each in (earlier, record)} - {""}
        if len(written_folders) > 1:
            raise InputError(
                f"{self.tree.path(file)} lists {earlier.name} and {record.name}, but there is only "
                f"{image}: put each image in the folder that the file gives"
            )
        earlier.annotations += record.annotations

    def _add_model_labelled(self, record: ImageRecord) -> None:
        """Nothing that a model wrote may stop the user's own labels from being read."""
        image = None
        with suppress(InputError):
            image = self._image_of(record)
        if image is None:
            self.tree.left_out[_UNMATCHED].append(record.place)
            return
        self.all_model_labelled[image].append(record)
        if image not in self.model_labelled or record.format.is_per_image:
            self.model_labelled[image] = record  # a file of its own is the one that tools show

    def _image_of(self, record: ImageRecord) -> str | None:
        tree, file = self.tree, record.file
        if record.format is registry.LABELME:  # the image and its file may have been renamed
            return image_at_path(tree, file, record.name) or image_of_file(tree, file)
        if record.format.is_per_image:
            image = image_of_file(tree, file)
            name = file_name(with_slashes(record.name))
            return image_of_file(tree, file, name) if name and not image else image
        has_namesakes = len(tree.named(file_name(record.name))) > 1
        if record.mark and has_namesakes:
            by_source = self._images_by_source(folder_of(file))
            if record.mark.source in by_source:
                return by_source[record.mark.source]
        image = image_at_path(tree, file, record.name, record.subset)
        if not image and record.format is registry.BOX_LINES:  # its extension may have changed
            return image_at_path(tree, file, stem_of(record.name))
        return image

    def _read_yolo_labels(self) -> None:
        """Read a project's files together, since only all of its rows tell outlines from poses."""
        labels = self._take_yolo_labels()
        folders = dict.fromkeys(map(folder_of, labels))
        projects = yolo.nearest_projects(folders, self.projects)
        by_project: dict[yolo.Project, dict[str, yolo.Rows]] = defaultdict(dict)
        for file, text in labels.items():
            with naming(self.tree.path(file)):
                by_project[projects[folder_of(file)]][file] = yolo.read_rows(text)

        for project, files in by_project.items():
            users_files = [file for file in files if not self._is_models(file)]
            is_pose = project.is_pose
            if is_pose is None:
                with naming(self.tree.path(folder_of(next(iter(files))))):
                    is_pose = yolo.are_poses(files[file] for file in users_files)
                if is_pose:
                    self.tree.remarks["Rows read as a box and then keypoints"] += users_files
            for file, rows in files.items():
                has_poses = is_pose and not self._is_models(file)  # no model here writes them
                with naming(self.tree.path(file)):
                    record = yolo.as_record(rows, project.names, has_poses)
                record.mark, record.mark_file = self._yolo_marks.get(file, (None, ""))
                self._add(record, file, registry.YOLO)

    def _is_models(self, file: str) -> bool:
        return file in self._yolo_marks and self._yolo_marks[file][0].kind is Kind.MODEL_LABELLED

    def _take_yolo_labels(self) -> dict[str, str]:
        """The text of each YOLO label file. Rows of numbers in other places become unknown."""
        tree = self.tree
        users_files = (file for file in self._yolo_texts if not self._is_models(file))
        folders = {folder_of(file) for file in users_files if image_of_file(tree, file)}
        labels = {file: self._yolo_texts[file] for file in self._yolo_marks}
        for file, text in (self._yolo_texts | self._unknown_texts).items():
            folder = folder_of(file)
            is_among_labels = folder in folders or "labels" in folder.lower().split("/")
            if not is_among_labels or not file.lower().endswith(".txt"):
                continue
            # An empty file is a label too, and a malformed one must not be skipped in silence.
            is_empty = not text.strip()
            if file in self._yolo_texts or is_empty or (folders and image_of_file(tree, file)):
                labels[file] = text
        texts = self._unknown_texts | self._yolo_texts
        self._unknown_texts = {file: text for file, text in texts.items() if file not in labels}
        return labels

    def _mentions_images(self, file: str, text: str) -> bool:
        if image_of_file(self.tree, file):
            return True
        names = _IMAGE_NAME.findall(text[:100_000])
        # A table's first column may name its images without their extensions.
        names += [re.split(r"[,;\s]", line)[0] for line in text[:5000].splitlines()[1:]]
        return any(self.tree.named(name) for name in names if not name.isdecimal())


def _is_named_for_an_image(tree: Tree, file: str) -> bool:
    """As `a.txt`, `a.jpg.txt`, `a_points.txt` and `gt_a.txt` are for `a.jpg`."""
    stem = stem_of(file)
    shorter = re.sub(r"[-_.][^-_.]*$", "", stem), re.sub(r"^[^-_.]*[-_.]", "", stem)
    return any(map(tree.with_stem, (stem, *shorter)))


def _holds_numbers(path: Path) -> bool:
    """Whether the file is text with more numbers than words."""
    if not path.is_file() or path.stat().st_size > _KEPT_CHARACTERS:
        return False
    start = read_text(path)[:2000]
    numbers = _NUMBER_OR_WORD.findall(start)  # a word gives ""
    return "\0" not in start and sum(map(bool, numbers)) > len(numbers) / 2
