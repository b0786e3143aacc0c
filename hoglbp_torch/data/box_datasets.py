"""Scenes with boxes, crops in `positives/` and background in `negatives/`, as one data set."""

from collections import Counter, defaultdict
from collections.abc import Collection
from itertools import takewhile

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.text import counted_noun
from hoglbp_torch.data.annotation_files import ORPHANS, READABLE, Annotations, Statement
from hoglbp_torch.data.boxed import Annotation, Boxed
from hoglbp_torch.data.dataset import Dataset
from hoglbp_torch.data.formats import catalogue
from hoglbp_torch.data.names import part_in, part_of, sign_in
from hoglbp_torch.data.pairing import described_by
from hoglbp_torch.data.placing import marks_in_pixels
from hoglbp_torch.data.tree import folder_of, joined

_UNLABELLED = "Images without an annotation (any that show no object can go in negatives/)"


def read_scenes(annotations: Annotations) -> Dataset[Boxed]:
    samples = [_boxed(*each) for each in marked_images(annotations)]
    if not samples:
        raise InputError(
            f"{annotations.tree.root} has neither box annotations ({READABLE}) "
            "nor a positives/ folder"
        )
    parts = annotations.splits.divide(samples, [bool(sample.boxes) for sample in samples])
    return Dataset.of(annotations.tree, *parts, "detector", format_of(annotations))


def format_of(annotations: Annotations) -> str:
    formats = (each.format.name for some in annotations.of.values() for each in some)
    return " and ".join(dict.fromkeys(formats)) or "crops"


def marked_images(
    annotations: Annotations,
) -> list[tuple[str, str | None, list[Annotation] | None]]:
    """Each image that can be used, with its part and its marks. A crop has None for those."""
    tree, statements = annotations.tree, annotations.of
    _require_understood(annotations)
    unfinished, background = _not_yet_labelled(annotations), _implied_background(annotations)
    with_scenes = {folder_of(image) for image, some in statements.items() if some[0].entry.marks}
    spellings = _spellings(statements.values())

    found: list[tuple[str, str | None, list[Annotation] | None]] = []
    for image in tree.images:
        folder, said = folder_of(image), statements.get(image)
        sign, part, marks = sign_in(folder), part_in(folder), None
        if said and image not in unfinished:
            marks = [
                each
                if each.label == (label := spellings[each.label])
                else each._replace(label=label)
                for each in marks_in_pixels(tree, image, said)
            ]
            skipped = said[0].entry.skipped
            tree.left_out["Points, lines and tags, which outline no object"] += [image] * len(
                skipped
            )
            if skipped and not marks:
                continue
            part = _stated_part(said) or part
        elif sign is False or image in background:
            marks = []
        elif sign is None or folder in with_scenes:
            tree.left_out[_UNLABELLED].append(image)
            continue
        listed = annotations.splits.part_of(image, part)
        found.append((image, listed or (None if said else part or "train"), marks))
    return found


def _require_understood(annotations: Annotations) -> None:
    """Stop if much of what the user labelled would be lost."""
    tree, paired = annotations.tree, annotations.of
    has_marks = any(each.entry.marks for some in paired.values() for each in some)
    for file in annotations.unreadable:
        image = described_by(tree, file)
        if not has_marks or (image and image not in paired):
            raise annotations.refuse(file)
        tree.left_out["Annotations in a format that cannot be read"].append(file)

    orphans = tree.left_out[ORPHANS]
    bare = [each for each in tree.images if each not in paired and sign_in(folder_of(each)) is None]
    if orphans and (not paired or (bare and len(orphans) > len(paired))):
        example = f", while {bare[0]} has no annotation" if bare else ""
        raise InputError(
            f"{counted_noun(len(orphans), 'annotation')} in {tree.root} match no image, such as "
            f"{orphans[0]}{example}: give each image the name and place that its annotation has"
        )
    kinds = {kind for some in paired.values() for each in some for kind in each.entry.skipped}
    if kinds and not has_marks:
        raise InputError(
            f"the annotations in {tree.root} are all of the kind {', '.join(sorted(kinds))}"
            ": draw boxes or outlines; or, to learn each folder as a class, give --config auto"
        )


def _not_yet_labelled(annotations: Annotations) -> set[str]:
    """Tools export every image of a job. If most have no mark, all at the end, it is half done."""
    by_file = defaultdict(list)
    for image, said in annotations.of.items():
        if said[0].format in (catalogue.COCO, catalogue.CVAT, catalogue.IMGLAB):
            by_file[said[0].file].append((image, any(each.entry.marks for each in said)))
    found: set[str] = set()
    for images in by_file.values():
        last = [image for image, _ in takewhile(lambda each: not each[1], reversed(images))]
        last = [image for image in last if sign_in(folder_of(image)) is not False]
        if max(len(images) / 2, 10) <= len(last) < len(images):
            found.update(last)
    return found


def _implied_background(annotations: Annotations) -> set[str]:
    """Images that YOLO's and boxes.txt's rule calls empty, if too few to be work left undone."""
    tree, listed = annotations.tree, annotations.splits.listed
    yolo = {i: s[0] for i, s in annotations.of.items() if s[0].format is catalogue.YOLO}
    lines = {i: s[0] for i, s in annotations.of.items() if s[0].format is catalogue.BOX_LINES}
    # Where some label files are empty, that is how this set says "no object".
    is_implied = all(each.entry.marks for each in yolo.values()) and not tree.left_out[ORPHANS]
    yolo_folders = {*map(folder_of, yolo)} if is_implied else set()
    line_folders = {*map(folder_of, lines)}
    line_folders |= {joined(folder_of(each.file), "images") for each in lines.values()}

    totals, bare = Counter(map(folder_of, tree.images)), defaultdict(list)
    for image in tree.images:
        folder = folder_of(image)
        is_covered = folder in line_folders or (folder in yolo_folders and image in listed)
        if is_covered and image not in annotations.of:
            bare[folder].append(image)
    found = [
        image
        for folder, images in bare.items()
        if len(images) <= max(totals[folder] / 5, 2)
        for image in images
    ]
    tree.remarks["Images without a label, which this format counts as background"] += found
    return set(found)


def _stated_part(said: list[Statement]) -> str | None:
    """As `instances_val.json` gives it. A file that is named after its image says nothing."""
    parts = {
        part_of(entry.subset) or part_in(file)
        for file, kind, entry in said
        if not kind.by_stem and kind is not catalogue.LABELME
    }
    return next((part for part in ("train", "test", "validation") if part in parts), None)


def _spellings(statements: Collection[list[Statement]]) -> dict[str, str]:
    """Classes that differ only in case are one, under the commonest spelling."""
    counts = Counter(
        mark.label for said in statements for each in said for mark in each.entry.marks
    )
    usual = {label.casefold(): label for label, _ in reversed(counts.most_common())}
    return {label: usual[label.casefold()] for label in counts}


def _boxed(image: str, part: str | None, marks: list[Annotation] | None) -> Boxed:
    annotations = [mark._replace(outlines=()) for mark in marks or []]
    return Boxed(file=image, part=part, annotations=annotations, is_crop=marks is None)
