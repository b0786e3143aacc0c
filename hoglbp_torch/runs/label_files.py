"""Save results as label files. No file that exists is ever replaced: it may hold corrections."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from hoglbp_torch.core.errors import InputError, require_choice
from hoglbp_torch.core.files import atomic_file
from hoglbp_torch.core.progress import log
from hoglbp_torch.core.text import count_notes, counted_noun
from hoglbp_torch.data.formats import writers
from hoglbp_torch.data.formats.writers import Found
from hoglbp_torch.data.formats.yolo import names_around
from hoglbp_torch.data.table import as_csv
from hoglbp_torch.task.result import Objects, Result

Add = Callable[[Result], None]

_SUFFIXES = {"coco": ".json", "csv": ".csv", "yolo": ".txt", "voc": ".xml", "labelme": ".json"}


def label_writer(
    format: str,
    out: Path,
    inputs: Sequence[str | Path],
    files: Sequence[str],
    classes: Sequence[str] | None,
) -> AbstractContextManager[Add]:
    """Gives a function that takes each result. `classes` is None for a model without boxes."""
    require_choice("--format", format, _SUFFIXES)
    if format != "csv" and classes is None:
        raise InputError(f"{format} is a format for boxes: for a classifier, give --format csv")
    folders = [Path(each) if Path(each).is_dir() else Path(each).parent for each in inputs]
    base = os.path.commonpath([*map(os.path.abspath, folders)])
    if format not in ("coco", "csv"):
        return _file_for_each(format, out, base, files, classes or [])

    if out.is_dir() or not out.suffix:
        out = out / f"annotations{_SUFFIXES[format]}"
    if out.suffix.lower() != _SUFFIXES[format]:
        raise InputError(f"--out {out} must end in {_SUFFIXES[format]}")
    if out.exists():
        raise InputError(f"{out} exists, and label files are never replaced: choose another --out")
    return _table(out, base) if format == "csv" else _coco(out, base, classes or [])


def _name(file: str | None, base: str | Path) -> str:
    return Path(os.path.relpath(str(file), base)).as_posix()


def _found(result: Result, base: str | Path) -> Found:
    assert isinstance(result, Objects)
    height, width = result.size
    boxes = result["boxes"].double().round(decimals=2).tolist()
    scores = result["scores"].double().round(decimals=4).tolist()
    labels = [str(name) for name in result.names]
    return Found(_name(result.source, base), width, height, boxes, labels, scores)


def _require_an_image(result: Result) -> Result:
    if result.frame is not None:
        raise InputError(f"{result.source} has many frames: for those, give --format csv")
    return result


@contextmanager
def _coco(out: Path, base: str, classes: Sequence[str]) -> Iterator[Add]:
    everything: list[Found] = []
    yield lambda result: everything.append(_found(_require_an_image(result), base))
    with atomic_file(out) as file:
        file.write(writers.as_coco(everything, classes).encode())
    log.info(f"Saved the labels of {counted_noun(len(everything), 'image')} in {out}.")


@contextmanager
def _table(out: Path, base: str) -> Iterator[Add]:
    """A row for each box, or an empty one for an image without any. It is written as it grows."""
    with atomic_file(out) as file:

        def add(result: Result) -> None:
            rows = _rows(result, base)
            if file.tell() == 0:
                file.write(as_csv([rows[0].keys()]))
            file.write(as_csv([row.values() for row in rows], is_start=False))

        yield add
    log.info(f"Saved the results in {out}.")


def _rows(result: Result, base: str) -> list[dict[str, Any]]:
    moment = {"frame": result.frame, "time": result.time}
    if not isinstance(result, Objects):
        verdict = {"class": str(result["label"]), "score": result["score"]}
        return [{"filename": _name(result.source, base)} | verdict | moment]
    found = _found(result, base)
    image = {"filename": found.name, "width": found.width, "height": found.height}
    columns: dict[str, Sequence[object]] = {"class": found.labels}
    for index, title in enumerate(["xmin", "ymin", "xmax", "ymax"]):
        columns[title] = [corners[index] for corners in found.boxes]
    columns["score"] = found.scores
    for key, title in ("ids", "id"), ("depths", "depth"):
        if key in result:
            columns[title] = result[key].tolist()

    objects = list(zip(*columns.values(), strict=True)) or [("",) * len(columns)]
    return [image | dict(zip(columns, cells, strict=True)) | moment for cells in objects]


@contextmanager
def _file_for_each(
    format: str, out: Path, base: str, files: Sequence[str], classes: Sequence[str]
) -> Iterator[Add]:
    """`out` mirrors the folders of the images, so it can be their own folder or `labels/`."""
    if out.is_file():
        raise InputError(f"--out {out} is a file: for {format}, name a folder")
    targets = {file: out / Path(_name(file, base)).with_suffix(_SUFFIXES[format]) for file in files}
    [(target, count)] = Counter(targets.values()).most_common(1)
    if count > 1:
        twins = " and ".join(file for file in targets if targets[file] == target)
        raise InputError(f"{twins} would share {target}: rename one of them")
    as_text: Callable[[Found], str] = writers.as_voc if format == "voc" else writers.as_labelme
    if format == "yolo":
        as_text = partial(writers.as_yolo, numbers=_yolo_numbers(out, classes))
    written, kept = [], []

    def add(result: Result) -> None:
        target = targets[str(result.source)]
        if os.path.lexists(target):
            kept.append(str(target))
            return
        text = as_text(_found(_require_an_image(result), target.parent))
        with atomic_file(target, durable=False) as file:
            file.write(text.encode("utf-8", "backslashreplace"))
        written.append(target)

    yield add
    log.info(f"Saved {counted_noun(len(written), 'label file')} in {out}.")
    if kept:
        log.warning(*count_notes({"Label files that were there already, and are unchanged": kept}))


def _yolo_numbers(out: Path, classes: Sequence[str]) -> dict[str, int]:
    """Each class's number, as the labels around `out` have it. A model's order may differ."""
    if project := names_around(out):
        numbers = {name: number for number, name in project.names.items()}
        by_case = {name.casefold(): number for name, number in numbers.items()}
        if missing := [name for name in classes if name.casefold() not in by_case]:
            raise InputError(
                f"{project.file} does not list the class {missing[0]}: add it at the end"
            )
        return {name: numbers.get(name, by_case[name.casefold()]) for name in classes}
    if all(name.isdecimal() for name in classes):
        return {name: int(name) for name in classes}
    if len(classes) > 1 and any(out.rglob("*.txt")):
        raise InputError(
            f"{out} has labels but no names for their numbers: list those in classes.txt"
        )
    with atomic_file(out / "classes.txt") as file:
        file.write("".join(f"{' '.join(name.splitlines())}\n" for name in classes).encode())
    return {name: number for number, name in enumerate(classes)}
