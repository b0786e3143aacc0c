"""Apply a model to many files, and draw results."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from pathlib import Path
from typing import Any

from PIL import Image
from torch import Tensor

from hoglbp_torch.core.devices import Device
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.progress import Progress, log, silent
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.data.inputs import Picture, as_image, expanded, prepared
from hoglbp_torch.data.streams import read_ahead
from hoglbp_torch.runs.gallery import Gallery
from hoglbp_torch.runs.model_files import load
from hoglbp_torch.runs.workers import process_group
from hoglbp_torch.task.model import Model
from hoglbp_torch.task.result import Result


def draw(image: Picture, result: Result) -> Image.Image:
    """A copy of an image, or of the one at a path, with a model's result drawn on it."""
    if not isinstance(result, Result):
        raise InputError(f"give one result of a model, not a {type(result).__name__}")
    return result.draw(as_image(image))


def open_model(source: Any, device: Device, backend: Backend, search: Mapping[str, Any]) -> Model:
    """A model as it is, or loaded, with any settings for a detector's search."""
    model: Any = source if isinstance(source, Model) else load(source, device, backend)
    if given := {key: value for key, value in search.items() if value is not None}:
        if not hasattr(model, "search"):
            option = next(iter(given)).replace("_", "-")
            raise InputError(f"--{option} is not for a {model.config.kind}")
        model = copy(model).search(**given)  # the caller's model stays as it was
    return model


def predict_files(
    model: Any,
    inputs: Sequence[str | Path],
    *,
    threshold: float | None = None,
    draw: str | Path | None = None,
    on_error: Callable[[InputError], None] | None = None,
    device: str = "cpu",
    backend: Backend = "auto",
    progress: Progress = silent,
    **search: Any,
) -> Iterator[Result]:
    """Do what `hoglbp predict` does: give each file's result as soon as it is ready.

    Under `torchrun` the files are shared among the processes, and the first gets all results.

    Args:
        model: a model, or what `load` takes.
        inputs: image files, or folders of them.
        threshold: the least score that counts, in place of the model's own rule.
        draw: a folder in which to save each image with its result drawn on.
        on_error: gets the error of a file that cannot be used, which is then passed over.
        search: a detector's `smallest`, `largest`, `step` or `scale_step`.
    """
    files = list(expanded(inputs))
    with process_group(files) as group:
        opened = open_model(model, group.device(device), backend, search)
        gallery = Gallery(Path(draw), files) if draw else None
        if gallery and group.leads and (missing := opened.missing_data()):
            log.warning(missing)

        def read(batch: range) -> dict[int, Tensor | InputError]:
            images: dict[int, Tensor | InputError] = {}
            for index in batch:
                try:
                    images[index] = prepared(files[index], opened.prepare)
                except InputError as error:
                    images[index] = error
            return images

        def answer(images: dict[int, Any]) -> list[Result | InputError]:
            usable = [index for index, image in images.items() if isinstance(image, Tensor)]
            results = opened([images[index] for index in usable], threshold)
            for index, result in zip(usable, results, strict=True):
                images[index], result.source = result, files[index]
                if gallery:
                    gallery.save(index, opened.draw(files[index], result))
            return list(images.values())

        done, batches = 0, read_ahead(read, group.share(len(files), opened.batch))
        for outcomes in group.collect(map(answer, batches), len(files), opened.batch):
            for outcome in outcomes:
                if isinstance(outcome, Result):
                    yield outcome
                elif on_error:
                    on_error(outcome)
                else:
                    raise outcome
            done += len(outcomes)
            progress("Predicting", done, len(files))
