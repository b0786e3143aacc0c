"""A detector's data: scenes with boxes, crops in `positives/` and background in `negatives/`."""

from collections import Counter, defaultdict

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.text import counted_noun
from hoglbp_torch.data.advice import DRAW_BOXES
from hoglbp_torch.data.annotation_files import ORPHANS, READABLE, AnnotationIndex
from hoglbp_torch.data.dataset import Annotation, Boxed, Dataset
from hoglbp_torch.data.formats import registry
from hoglbp_torch.data.formats.records import ImageRecord
from hoglbp_torch.data.images import stored_shape
from hoglbp_torch.data.names import part_in, part_of, polarity_in
from hoglbp_torch.data.pairing import image_of_file
from hoglbp_torch.data.paths import folder_of, joined
from hoglbp_torch.data.positions import in_pixels
from hoglbp_torch.data.tree import Tree

_UNLABELLED = "Images without an annotation (any that show no object can go in negatives/)"
_HALF_LABELLED = "Images that are half labelled (finish them in hoglbp label)"
_NOTHING_FOUND = "Images in which a model found nothing, and that nobody has checked"
_OTHER_CLASSES = "Model-labelled images with none of the classes that you have labelled"
_OVERRULED = "Model-labelled boxes of images that you have labelled yourself"
_WITHOUT_AREA = "Points, lines and tags, which outline no object"
_UNREADABLE = "Images that cannot be read, at which training would stop"
_FEWEST_UNFINISHED = 10  # empty images at the end of an export, for it to count as half done
_BACKGROUND_ONE_IN = 5  # at most one in so many of a folder's images may be implied background
_TOLERANCE = 2  # the pixels by which two exports of one box may differ


def read_scenes(index: AnnotationIndex) -> Dataset[Boxed]:
    samples = annotated_samples(index)
    if not samples and index.model_labelled:
        raise InputError(
            f"the model found nothing in {index.tree.root}, and nobody has checked that: "
            "draw some boxes"
        )
    if not samples:
        raise InputError(
            f"{index.tree.root} has neither box annotations ({READABLE}) nor a positives/ "
            f"folder: {DRAW_BOXES}"
        )
    for sample in samples:  # a detector uses only the boxes
        sample.annotations = [each._replace(outlines=(), masks=()) for each in sample.annotations]
    scorable = [sample for sample in samples if sample.boxes]
    return index.splits.dataset(samples, scorable, "detector", index.format_names or "crops")


def annotated_samples(index: AnnotationIndex) -> list[Boxed]:
    """A sample for each image that can be used, with its part, boxes and outlines."""
    tree = index.tree
    _require_usable(index)
    _unify_spellings(index)
    unfinished, background = not_yet_labelled(index), background_images(index)
    scene_folders = {folder_of(image) for image, own in index.records.items() if own[0].annotations}
    users_classes = {each.label for record in index.all_records for each in record.annotations}

    samples = []
    for image in tree.images:
        folder, records = folder_of(image), index.records.get(image)
        sample = Boxed(file=image, part=part_in(folder))
        if records and image in unfinished and records[0].annotations:
            tree.left_out[_HALF_LABELLED].append(image)
            continue
        if records and image not in unfinished:
            sample.annotations = agreed_annotations(tree, image, records)
            sample.part = _declared_part(records) or sample.part
            tree.left_out[_WITHOUT_AREA] += [image for _ in records[0].skipped_shapes]
            if records[0].skipped_shapes and not sample.annotations:
                continue
        elif image not in background:
            sample.is_crop = polarity_in(folder) == "positive" and folder not in scene_folders
            if not sample.is_crop:
                sample.annotations = _models_annotations(index, image, users_classes)
                sample.is_checked = False
                if not sample.annotations:
                    continue
        if sample.is_checked and image in index.model_labelled:
            tree.left_out[_OVERRULED].append(image)

        listed_part = index.splits.part_of(image, default=sample.part)
        is_newly_labelled = image in index.labelling_log.finished
        if listed_part or (records and not is_newly_labelled) or not sample.is_checked:
            sample.part = listed_part
        else:  # lists name only the scenes that had labels, so they leave no other image out
            sample.part = sample.part or "train"
        samples.append(sample)
    return samples


def _models_annotations(
    index: AnnotationIndex, image: str, users_classes: set[str]
) -> list[Annotation]:
    """The boxes of an image that no user has labelled. If there are none, it is left out."""
    record = index.model_labelled.get(image)
    has_named_classes = users_classes and "" not in users_classes
    if record is None:
        reason = _UNLABELLED
    elif not record.annotations:
        reason = _NOTHING_FOUND
    elif has_named_classes and users_classes.isdisjoint(each.label for each in record.annotations):
        reason = _OTHER_CLASSES  # a model for other objects may have missed all of the user's
    else:
        return agreed_annotations(index.tree, image, [record])
    index.tree.left_out[reason].append(image)
    return []


def _require_usable(index: AnnotationIndex) -> None:
    """Stop if much of what the user labelled would be lost."""
    tree, paired = index.tree, index.records
    for file in index.unreadable:
        image = image_of_file(tree, file)
        if not index.has_boxes or (image and image not in paired):
            raise index.unreadable_error(file)
        tree.left_out["Annotations in a format that cannot be read"].append(file)

    orphans = tree.left_out[ORPHANS]
    unpaired = [image for image in tree.images if image not in paired]
    unlabelled = [image for image in unpaired if not polarity_in(folder_of(image))]
    if orphans and (not paired or (unlabelled and len(orphans) > len(paired))):
        example = f", while {unlabelled[0]} has no annotation" if unlabelled else ""
        raise InputError(
            f"{counted_noun(len(orphans), 'annotation')} in {tree.root} match no image, such as "
            f"{orphans[0]}{example}: give each image the name and place that its annotation has"
        )
    shapes = {shape for record in index.all_records for shape in record.skipped_shapes}
    if shapes and not index.has_boxes:
        raise InputError(
            f"the annotations in {tree.root} are all of the kind {', '.join(sorted(shapes))}"
            ": draw boxes or outlines; or, to learn each folder as a class, give --config auto"
        )


def _unify_spellings(index: AnnotationIndex) -> None:
    """Give classes that differ only in case their commonest spelling."""
    usual: dict[str, str] = {}
    for records in index.model_labelled.values(), index.all_records:  # the user's spelling wins
        counts = Counter(each.label for record in records for each in record.annotations)
        usual |= {label.casefold(): label for label, _ in reversed(counts.most_common())}
    for record in *index.all_records, *index.model_labelled.values():
        for place, annotation in enumerate(record.annotations):
            if (label := usual[annotation.label.casefold()]) != annotation.label:
                record.annotations[place] = annotation._replace(label=label)


def not_yet_labelled(index: AnnotationIndex) -> set[str]:
    """The images that have a record, though nobody has finished labelling them."""
    log = index.labelling_log
    half_labelled = {
        image
        for image, records in index.records.items()
        if records and log.is_half_labelled(image, records[0].annotations)
    }
    return half_labelled | (_empty_end(index) - log.finished.keys())


def _empty_end(index: AnnotationIndex) -> set[str]:
    """The empty images at the end of an export, if they are most of it.

    Some tools export every image of a job, so one that is still to do looks like background.
    """
    exports = defaultdict(list)
    for image, records in index.records.items():
        is_export = records[0].format in (registry.COCO, registry.CVAT, registry.IMGLAB)
        if is_export and not records[0].mark:  # a user has changed or confirmed one with a mark
            exports[records[0].file].append(image)
    unfinished: set[str] = set()
    for images in exports.values():
        empty_end = []
        for image in reversed(images):
            if any(record.annotations for record in index.records[image]):
                break
            if polarity_in(folder_of(image)) != "negative":
                empty_end.append(image)
        if max(len(images) / 2, _FEWEST_UNFINISHED) <= len(empty_end) < len(images):
            unfinished.update(empty_end)
    return unfinished


def background_images(index: AnnotationIndex) -> set[str]:
    """The images that need no label to count as background."""
    images = index.tree.images
    negatives = {image for image in images if polarity_in(folder_of(image)) == "negative"}
    return negatives | _implied_background(index)


def _implied_background(index: AnnotationIndex) -> set[str]:
    """The images without a label that are background by the rule of YOLO or `boxes.txt`.

    The rule is not followed in a folder with many such images, where labelling may be half done.
    """
    tree = index.tree
    yolo_folders, box_list_folders = set(), set()
    has_empty_labels = False
    for image, (record, *_) in index.records.items():
        if record.format is registry.YOLO:
            yolo_folders.add(folder_of(image))
            has_empty_labels = has_empty_labels or not record.annotations
        elif record.format is registry.BOX_LINES:
            box_list_folders |= {folder_of(image), joined(folder_of(record.file), "images")}
    # Such a set says "no object" with an empty file, or else its labels have gone astray.
    if has_empty_labels or tree.left_out[ORPHANS]:
        yolo_folders.clear()

    unlabelled = defaultdict(list)
    for image in tree.images:
        folder = folder_of(image)
        if index.labelling_log.covers(image):
            continue
        models_record = index.model_labelled.get(image)
        if models_record and models_record.format.is_per_image:
            continue  # its label file says that it is still to be checked
        is_in_yolo_set = folder in yolo_folders and image in index.splits.listed
        if image not in index.records and (is_in_yolo_set or folder in box_list_folders):
            unlabelled[folder].append(image)
    totals = Counter(map(folder_of, tree.images))
    background = []
    for folder, images in unlabelled.items():
        if len(images) <= max(totals[folder] / _BACKGROUND_ONE_IN, 2):
            background += images
    tree.remarks["Images without a label, which this format counts as background"] += background
    return set(background)


def _declared_part(records: list[ImageRecord]) -> str | None:
    """The part that a file of many images gives, in a field or in a name like `val.json`."""
    of_many = [record for record in records if not record.format.is_per_image]
    parts = {part_of(record.subset) or part_in(record.file) for record in of_many}
    return next((part for part in ("train", "test", "validation") if part in parts), None)


def agreed_annotations(tree: Tree, image: str, records: list[ImageRecord]) -> list[Annotation]:
    """The image's annotations. Several records must agree, and the most detailed is used."""
    try:
        shape = stored_shape(tree.path(image))
    except InputError:  # whatever reads its pixels will stop, or leave it out and count it
        tree.remarks[_UNREADABLE].append(image)
        return []
    first, *others = [in_pixels(tree, image, record, shape) for record in records]
    for record, other in zip(records[1:], others, strict=True):
        if not (_all_match(first, other) and _all_match(other, first)):
            raise InputError(
                f"{tree.path(records[0].file)} and {record.file} say different things about "
                f"{image}: keep the one that is right in the data folder, and the other outside it"
            )
    return max(first, *others, key=_detail) if others else first


def _all_match(annotations: list[Annotation], others: list[Annotation]) -> bool:
    return all(any(_is_same_object(one, other) for other in others) for one in annotations)


def _is_same_object(one: Annotation, other: Annotation) -> bool:
    # The PASCAL text format writes "PASperson" for "person".
    names = {each.label.casefold().removeprefix("pas") for each in (one, other) if _has_name(each)}
    largest_gap = max(abs(a - b) for a, b in zip(one.box, other.box, strict=True))
    return len(names) <= 1 and largest_gap <= _TOLERANCE


def _has_name(annotation: Annotation) -> bool:
    return bool(annotation.label) and not annotation.label.isdecimal()


def _detail(annotations: list[Annotation]) -> int:
    """A score in which class names count most, then ignore flags, and then outlines or masks."""
    return sum(
        4 * _has_name(each) + 2 * each.ignore + bool(each.outlines or each.masks)
        for each in annotations
    )
