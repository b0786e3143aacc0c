"""Apply a model to many files, and draw results."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from PIL import Image

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.progress import Progress, log, silent
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.core.text import listed_counts
from hoglbp_torch.data.convert import to_pil
from hoglbp_torch.data.inputs import Picture, as_image, expanded
from hoglbp_torch.data.items import Item
from hoglbp_torch.data.video import CutOffError
from hoglbp_torch.pictures.drawing import with_banner
from hoglbp_torch.runs.box_crops import Namer, save_crops
from hoglbp_torch.runs.gallery import Gallery
from hoglbp_torch.runs.label_files import label_writer
from hoglbp_torch.runs.opening import open_model
from hoglbp_torch.runs.workers import process_group
from hoglbp_torch.task.model import Model
from hoglbp_torch.task.result import Result


def draw(image: Picture, result: Result) -> Image.Image:
    """A copy of an image, or of the one at a path, with a model's result drawn on it."""
    if not isinstance(result, Result):
        raise InputError(f"give one result of a model, not a {type(result).__name__}")
    return result.draw(as_image(image))


def predict_files(
    model: Any,
    inputs: Sequence[str | Path],
    *,
    threshold: float | None = None,
    track: bool = False,
    classify: Any = None,
    classify_threshold: float | None = None,
    draw: str | Path | None = None,
    crop: str | Path | None = None,
    format: str | None = None,
    out: str | Path | None = None,
    on_error: Callable[[InputError], None] | None = None,
    device: str = "cpu",
    backend: Backend = "auto",
    progress: Progress = silent,
    **search: Any,
) -> Iterator[Result]:
    """Do what `hoglbp predict` does: give each image's or frame's result as soon as it is ready.

    Under `torchrun` the files are shared among the processes, and the first gets all results.

    Args:
        model: a model, or what `load` takes.
        inputs: image or video files, or folders of them.
        threshold: the least score that counts, in place of the model's own rule.
        track: give each object in a video an id, and count the objects.
        classify: a classifier, or what `load` takes, to name each box.
        classify_threshold: below this, a box is "unknown". By default it suits the classifier.
        draw: a folder in which to save each image or video with its results drawn on.
        crop: a folder in which to save each object, under its class.
        format: "coco", "yolo", "voc", "labelme" or "csv", to save the results as labels.
        out: the file or folder for those. No file that exists is replaced.
        on_error: gets the error of a file that cannot be used, which is then passed over.
        search: a detector's `smallest`, `largest`, `step` or `scale_step`.
    """
    inputs = [inputs] if isinstance(inputs, str | Path) else inputs
    files = list(expanded(inputs))
    if (format is None) != (out is None):
        raise InputError("--format and --out go together, as in --format yolo --out labels")
    if classify is None and classify_threshold is not None:
        raise InputError("--classify-threshold needs --classify")

    with process_group(files) as group, ExitStack() as outputs:
        place = group.device(device)
        opened: Any = open_model(model, place, backend, search)
        has_boxes = opened.config.kind != "classifier"
        if not has_boxes and (crop or classify is not None):
            raise InputError(
                f"--{'crop' if crop else 'classify'} is for boxes, and a classifier gives none"
            )
        namer = None
        if classify is not None:
            namer = Namer(
                opened,
                open_model(getattr(classify, "model", classify), place, backend, {}),
                classify_threshold,
            )
        gallery = outputs.enter_context(Gallery(Path(draw), files)) if draw else None
        if gallery and group.leads and (missing := opened.missing_data()):
            log.warning(missing)
        add_labels = None
        if format and out and group.leads:
            classes = [*map(str, (namer or opened).classes)] if has_boxes else None
            add_labels = outputs.enter_context(
                label_writer(format, Path(out), inputs, files, classes)
            )

        def answer(numbers: Iterable[int]) -> Iterator[Result | InputError]:
            pictures = ((number, files[number]) for number in numbers)
            for item, result in opened.outcomes(pictures, threshold, track, namer):
                if gallery and result is not None:
                    _save_drawing(gallery, opened, item, result)
                if crop and result is not None:
                    save_crops(Path(crop), item, result)
                if item.frame:
                    done = item.frame.number + 1
                    progress(Path(str(item.source)).name, done, max(item.frame.total, done))
                else:
                    progress("Predicting", item.number + 1, len(files))
                yield item.error or result

        for outcome in group.in_order(answer, len(files), opened.batch):
            if isinstance(outcome, Result):
                if add_labels:
                    add_labels(outcome)
                yield outcome
            elif on_error:
                on_error(outcome)
            elif isinstance(outcome, CutOffError):
                log.warning(outcome)
            else:
                raise outcome


def _save_drawing(gallery: Gallery, model: Model, item: Item, result: Result) -> None:
    if not item.frame:
        gallery.save(item.number, model.draw(item.whole(), result))
        return
    picture = result.draw_on(to_pil(item.frame.image))
    if tracked := getattr(result, "tracked", None):
        with_banner(picture, f"So far: {listed_counts(tracked)}")
    gallery.save_frame(item.number, picture, item.frame)
