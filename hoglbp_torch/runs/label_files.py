"""Save results as model-labelled files. A file that a user made, changed or confirmed stays."""

import json
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from hoglbp_torch.core.errors import InputError, require_choice
from hoglbp_torch.core.progress import log
from hoglbp_torch.core.text import count_notes, counted_noun
from hoglbp_torch.data import marks
from hoglbp_torch.data.dataset import Annotation
from hoglbp_torch.data.formats import writers
from hoglbp_torch.data.formats.records import polygon
from hoglbp_torch.data.formats.writers import Found
from hoglbp_torch.data.formats.yolo import NAMES_FILE
from hoglbp_torch.data.inputs import common_folder
from hoglbp_torch.data.marks import MARK_FIELD, Kind, Mark, own_file
from hoglbp_torch.data.sources import is_stream, without_secrets
from hoglbp_torch.data.video import is_video
from hoglbp_torch.runs.result_tables import result_tables
from hoglbp_torch.runs.yolo_folders import YoloFolders
from hoglbp_torch.task.result import Result

Add = Callable[[Result], None]

_SUFFIXES = {"coco": ".json", "csv": ".csv", "yolo": ".txt", "voc": ".xml", "labelme": ".json"}


def label_writer(
    format: str,
    out: Path,
    inputs: Sequence[str | Path],
    files: Sequence[str],
    classes: Sequence[str] | None,
    has_events: bool = False,
) -> AbstractContextManager[Add]:
    """Gives a function that takes each result. `classes` is None for a model without boxes."""
    require_choice("--format", format, _SUFFIXES)
    if format != "csv" and classes is None:
        raise InputError(
            f"{format} is a format for boxes: this model gives none, so give --format csv"
        )
    stream = next(filter(is_stream, files), None)
    if format != "csv" and (video := stream or next(filter(is_video, files), None)):
        raise _many_frames(without_secrets(video))
    base = common_folder(inputs)
    if format not in ("coco", "csv"):
        return _file_for_each(format, out, base, files, classes or [])

    if out.is_dir() or not out.suffix:
        out = out / f"annotations{_SUFFIXES[format]}"
    if out.suffix.lower() != _SUFFIXES[format]:
        raise InputError(f"--out {out} must end in {_SUFFIXES[format]}")
    if format == "coco":
        return _coco(out, base, classes or [])
    return result_tables(out, lambda result: _rows(result, out, base), has_events, bool(stream))


def _name(file: str | None, base: str | Path) -> str:
    if is_stream(str(file)):
        return str(file)
    return Path(os.path.relpath(str(file), base)).as_posix()


def _found(result: Result, out: Path, base: str | Path, has_outlines: bool = True) -> Found:
    """The result for the label file `out`, which names images from the folder `base`."""
    boxes = result.objects
    assert boxes is not None
    labels = map(str, boxes.names)
    if has_outlines and "outlines" in boxes:
        outlines = map(_without_repeats, boxes["outlines"].double().round(decimals=2).tolist())
        objects = list(map(polygon, labels, outlines))
    else:
        objects = list(map(Annotation, labels, boxes["boxes"].double().round(decimals=2).tolist()))
    height, width = result.size
    scores = boxes["scores"].double().round(decimals=4).tolist()
    name, path = _name(result.source, base), _name(result.source, out.parent)
    return Found(name, path, width, height, objects, scores)


def _without_repeats(corners: list[list[float]]) -> list[float]:
    return [value for corner in dict.fromkeys(map(tuple, corners)) for value in corner]


def _require_an_image(result: Result) -> Result:
    if result.frame is not None:
        raise _many_frames(result.source)
    return result


def _many_frames(source: str | None) -> InputError:
    return InputError(f"{source} has many frames: for those, give --format csv")


@contextmanager
def _coco(out: Path, base: str, classes: Sequence[str]) -> Iterator[Add]:
    everything: list[Found] = []
    with own_file(out) as file:
        yield lambda result: everything.append(_found(_require_an_image(result), out, base))
        file.write(writers.as_coco(everything, classes).encode())
    log.info(f"Saved the labels of {counted_noun(len(everything), 'image')} in {out}.")


def _rows(result: Result, out: Path, base: str) -> list[dict[str, Any]]:
    """A row for a verdict, or else for each box, with an empty one for an image without any."""
    moment: dict[str, object] = {"frame": result.frame, "time": result.time}
    if result.clock:
        moment["clock"] = result.clock
    if result.verdict:
        label, score = result.verdict
        verdict = {"class": str(label), "score": score}
        if result.objects is not None:
            verdict["boxes"] = json.dumps(result.objects["boxes"].round().int().tolist())
        made_by = {MARK_FIELD: str(Mark(Kind.RESULTS))}
        return [{"filename": _name(result.source, base)} | verdict | moment | made_by]
    found = _found(result, out, base, has_outlines=False)
    image = {"filename": found.name, "width": found.width, "height": found.height}
    made_by = {MARK_FIELD: str(found.mark if result.frame is None else Mark(Kind.FRAME))}
    columns: dict[str, Sequence[object]] = {"class": [each.label for each in found.objects]}
    for index, title in enumerate(["xmin", "ymin", "xmax", "ymax"]):
        columns[title] = [each.box[index] for each in found.objects]
    columns["score"] = found.scores
    for key, title in ("ids", "id"), ("depths", "depth"), ("label_scores", "label_score"):
        if key in result:
            columns[title] = result[key].tolist()
    for number, zone in enumerate(result.objects.zones if result.objects else (), start=1):
        columns[f"zone{number}_seconds"] = list(map(zone["seconds"].get, result["ids"].tolist()))
        moment[f"zone{number}_count"] = sum(zone["inside"].values())

    objects = list(zip(*columns.values(), strict=True)) or [("",) * len(columns)]
    return [image | dict(zip(columns, cells, strict=True)) | moment | made_by for cells in objects]


class _SealedFiles(NamedTuple):
    """Writes label files that hold their own marks. `YoloFolders` writes those that cannot."""

    as_text: Callable[[Found], str]

    def is_replaceable(self, target: Path) -> bool:
        return marks.is_replaceable(target)

    def write(self, target: Path, found: Found) -> None:
        with own_file(target) as file:
            file.write(self.as_text(found).encode())


@contextmanager
def _file_for_each(
    format: str, out: Path, base: str, files: Sequence[str], classes: Sequence[str]
) -> Iterator[Add]:
    """`out` mirrors the folders of the images, so it can be their own folder or `labels/`."""
    if out.is_file():
        raise InputError(f"--out {out} is a file: for {format}, name a folder")
    targets = {file: out / Path(_name(file, base)).with_suffix(_SUFFIXES[format]) for file in files}
    _require_distinct(targets)
    writer: YoloFolders | _SealedFiles
    if format == "yolo":
        writer = YoloFolders(out, {target.parent for target in targets.values()}, classes)
    else:
        writer = _SealedFiles(writers.as_voc if format == "voc" else writers.as_labelme)
    written, kept = [], []

    def add(result: Result) -> None:
        target = targets[str(result.source)]
        if writer.is_replaceable(target):
            writer.write(target, _found(_require_an_image(result), target, target.parent))
            written.append(target)
        else:
            kept.append(str(target))

    yield add
    log.info(f"Saved {counted_noun(len(written), 'label file')} in {out}.")
    if kept:
        log.warning(*count_notes({"Label files of yours, which are kept as they were": kept}))


def _require_distinct(targets: dict[str, Path]) -> None:
    [(target, count)] = Counter(targets.values()).most_common(1)
    if count > 1:
        twins = " and ".join(file for file in targets if targets[file] == target)
        raise InputError(f"{twins} would share {target}: rename one of them")
    for file, target in targets.items():
        if target.name.lower() == NAMES_FILE:
            raise InputError(f"the labels of {file} would be taken for {NAMES_FILE}: rename it")
