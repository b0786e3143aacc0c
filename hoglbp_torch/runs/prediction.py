"""Apply a model to many files, and draw results."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import cast

from PIL import Image

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.progress import Progress, log, silent
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.data.images import to_pil
from hoglbp_torch.data.inputs import Picture, as_image, files_in
from hoglbp_torch.data.items import Failure, Item
from hoglbp_torch.kernels.small_jobs import skip_numba_if_small
from hoglbp_torch.runs.box_crops import CropFolder
from hoglbp_torch.runs.gallery import Gallery
from hoglbp_torch.runs.job_size import gpu_work, seconds_to_answer
from hoglbp_torch.runs.label_files import label_writer
from hoglbp_torch.runs.model_files import ModelSource, is_saved, open_model
from hoglbp_torch.runs.naming import Namer
from hoglbp_torch.runs.workers import process_group
from hoglbp_torch.task.model import BoxModel, Model, Outcome, warn_or_raise
from hoglbp_torch.task.result import Objects, Result
from hoglbp_torch.task.tracking.places import Shape
from hoglbp_torch.task.tracking.readout import draw_counts
from hoglbp_torch.task.tracking.tracker import Tracker, Tracking


def draw(image: Picture, result: Result) -> Image.Image:
    """A copy of an image, or of the one at a path, with a model's result drawn on it."""
    if not isinstance(result, Result):
        raise InputError(f"give one result of a model, not a {type(result).__name__}")
    return result.draw(as_image(image))


def predict_files(
    model: ModelSource,
    inputs: Sequence[str | Path],
    *,
    threshold: float | None = None,
    track: bool | Tracker = False,
    lines: Iterable[Shape] = (),
    zones: Iterable[Shape] = (),
    fps: float | None = None,
    classify: ModelSource | None = None,
    classify_threshold: float | None = None,
    draw: str | Path | None = None,
    crop: str | Path | None = None,
    format: str | None = None,
    out: str | Path | None = None,
    on_error: Callable[[InputError], None] | None = None,
    device: str = "cpu",
    backend: Backend = "auto",
    progress: Progress = silent,
    **search: float | None,
) -> Generator[Result, None, None]:
    """Do what `hoglbp predict` does: give each image's or frame's result as soon as it is ready.

    Under `torchrun` the files are shared among the processes, and the first gets all results.

    Args:
        model: a model, a run, or what `load` takes.
        inputs: image or video files, or folders of them; "-", a named pipe, a URL or "camera:0".
        threshold: the least score that counts, in place of the model's own rule.
        track: give each object in a video an id, and count the objects. A `Tracker` gives the
            settings for that.
        lines: count the objects that cross each of these, given as x1, y1, x2, y2 in pixels.
        zones: count and time the objects in each of these polygons, given as x, y, x, y, ...
        fps: frames a second, for videos that have no times or wrong ones.
        classify: a classifier, a run, or what `load` takes, to name each box.
        classify_threshold: the least score of a name. By default, a box must instead match the
            classifier's training photos closely. Any other box is "unknown".
        draw: a folder in which to save each image or video with its results drawn on.
        crop: a folder in which to save each object, under its class and its photo's subfolder.
        format: "coco", "yolo", "voc", "labelme" or "csv", to save the results as labels.
        out: the file or folder for those. No file of yours is replaced.
        on_error: gets the error of a file that cannot be used, which is then passed over.
        search: a detector's `smallest`, `largest`, `step` or `scale_step`.
    """
    inputs = [inputs] if isinstance(inputs, str | Path) else inputs
    tracking = Tracking.of(track, lines, zones)
    files = files_in(inputs, prefers_videos=bool(tracking))
    if (format is None) != (out is None):
        raise InputError("--format and --out go together, as in --format yolo --out labels")
    if classify is None and classify_threshold is not None:
        raise InputError("--classify-threshold needs --classify")

    with process_group(files) as group, ExitStack() as outputs:
        own_device = group.device(device)
        opened = open_model(model, own_device, backend, search)
        if device == "auto" and is_saved(model):
            own_device = group.device(device, gpu_work(opened, files))
            opened.to(own_device)
        namer, classes = None, opened.box_classes
        if classes is None and (crop or classify is not None):
            option = "--crop" if crop else "--classify"
            raise InputError(f"{option} is for boxes, and a {opened.config.kind} gives none")
        if classify is not None:
            if not isinstance(opened, BoxModel):
                raise InputError(f"--classify names objects, and a {opened.config.kind} gives none")
            # The search settings suit these files, and not the classifier's training photos.
            finder = cast(BoxModel, open_model(model, own_device, backend))
            namer = Namer(finder, open_model(classify, own_device, backend), classify_threshold)
            classes = namer.classes
        box_classes = None if classes is None else [str(name) for name in classes]

        skip_numba_if_small(seconds_to_answer(opened, files, namer.classifier if namer else None))

        gallery, add_labels = None, None
        crops = CropFolder(Path(crop), inputs, box_classes or []) if crop else None
        if draw:
            gallery = Gallery(Path(draw), files)
            outputs.push(gallery.video)
            if group.leads and (missing := opened.missing_data()):
                log.warning(missing)
        if format and out and group.leads:
            has_events = bool(tracking and any(tracking.places))
            writer = label_writer(format, Path(out), inputs, files, box_classes, has_events)
            add_labels = outputs.enter_context(writer)

        def save(outcome: Outcome) -> None:
            if isinstance(outcome, Failure):
                progress("Predicting", outcome.number + 1, len(files))
                return
            item, result = outcome
            if gallery:
                _save_drawing(gallery, opened, item, result)
            if crops and result.objects is not None:
                crops.save(item, _visible(result.objects))
            if item.frame:
                done = item.frame.number + 1
                total = max(item.frame.total, done) if item.frame.total else 0
                progress(Path(str(item.source)).name, done, total)
            else:
                progress("Predicting", item.number + 1, len(files))

        def answer(numbers: Iterable[int]) -> Iterator[Result | InputError]:
            pictures = ((number, files[number]) for number in numbers)
            outcomes = opened.outcomes(pictures, threshold, tracking, namer, fps)
            for outcome in _each_saved(outcomes, save):
                yield outcome.error if isinstance(outcome, Failure) else outcome[1]

        is_in_video = False
        try:
            for answered in group.in_order(answer, len(files), opened.batch):
                if isinstance(answered, InputError):
                    (on_error or warn_or_raise)(answered)
                    continue
                is_in_video = answered.time is not None
                if add_labels:
                    add_labels(answered)
                yield answered
        except KeyboardInterrupt:
            if is_in_video:  # Ctrl-C ends a video, and what was made of it so far is kept
                outputs.close()
            raise


def _each_saved(
    outcomes: Generator[Outcome, None, None], save: Callable[[Outcome], None]
) -> Iterator[Outcome]:
    """A Ctrl-C in `save` is handed to the model, whose tracker then gives up its last frames."""
    for outcome in outcomes:
        try:
            save(outcome)
        except KeyboardInterrupt as interrupt:
            if isinstance(outcome, Failure) or not outcome[0].frame:
                raise
            yield outcome
            outcome = outcomes.throw(interrupt)  # this raises it, unless some frames were held
            save(outcome)
        yield outcome


def _visible(objects: Objects) -> Objects:
    """Without the boxes that tracking has filled in for hidden objects."""
    return objects.take(objects["scores"] > 0) if "ids" in objects else objects


def _save_drawing(gallery: Gallery, model: Model, item: Item, result: Result) -> None:
    if not item.frame:
        gallery.save(item.number, model.draw(item.whole(), result))
        return
    picture = result.draw_on(to_pil(item.frame.image))
    if (objects := result.objects) is not None:
        draw_counts(picture, objects.tracked, objects.lines, objects.zones)
    gallery.save_frame(item.number, picture, item.frame)
