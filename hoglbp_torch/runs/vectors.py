"""Write the feature vectors of many images to a file, as a stream."""

import io
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.classify.classifier import Classifier
from hoglbp_torch.classify.classifier_config import ClassifierConfig
from hoglbp_torch.classify.crops import stack
from hoglbp_torch.classify.network import build_features, seconds_to_describe
from hoglbp_torch.core.configs import as_config, override
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.progress import Progress, log, silent
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.data.images import read_image
from hoglbp_torch.data.inputs import files_in, prepared
from hoglbp_torch.data.jpeg import AlikeJpegs
from hoglbp_torch.data.marks import FEATURE_BLANKS, own_file, read_mark, require_replaceable
from hoglbp_torch.data.pixel_range import Scale
from hoglbp_torch.data.scaling import Scaler, described, find_range
from hoglbp_torch.data.streams import read_ahead
from hoglbp_torch.features.hog import HOG
from hoglbp_torch.features.joined import Joined
from hoglbp_torch.features.pixels import as_uint8
from hoglbp_torch.features.resize import resize
from hoglbp_torch.kernels.small_jobs import skip_numba_if_small
from hoglbp_torch.pictures.feature_pictures import hog_picture, magnitude_picture
from hoglbp_torch.runs.gallery import Gallery
from hoglbp_torch.runs.model_files import ModelSource, open_model
from hoglbp_torch.runs.workers import process_group

_PIXELS_PER_BATCH = 1_000_000
_PIXELS_FOR_WORDS = 20_000_000  # a vocabulary is learnt from about so many


def write_features(
    inputs: Sequence[str | Path],
    out: str | Path,
    *,
    feature: str | None = None,
    size: Sequence[int] | None = None,
    config: ClassifierConfig | str | Path | None = None,
    model: ModelSource | None = None,
    settings: Mapping[str, Any] | None = None,
    draw: str | Path | None = None,
    device: str = "cpu",
    backend: Backend = "auto",
    progress: Progress = silent,
) -> list[str]:
    """Do what `hoglbp features` does, and return the files in the order of their rows.

    Args:
        inputs: image files, or folders of them.
        out: a `.npy` file, or `.txt` or `.dat` for one value a line. Only an earlier
            feature file is replaced.
        feature: one feature, or several joined by `+`.
        size: a height and width to resize to. Without this, `config` or `model`, none is resized.
        config: the settings to start from.
        model: a trained classifier, or what `load` takes, whose features and size to use.
        settings: any settings to change, as in `{"hog.cell": 4}`.
        draw: a folder in which to save pictures of the gradient magnitude and the HOG.
    """
    files = files_in([inputs] if isinstance(inputs, str | Path) else inputs)
    out = Path(out)
    is_earlier_output = read_mark(out) is not None  # then no file need be compared with it
    if out.exists() and not is_earlier_output and any(out.samefile(file) for file in files):
        raise InputError(f"{out} is one of the inputs: choose another name for the output")
    if out.suffix.lower() not in (".npy", ".txt", ".dat"):
        raise InputError(f"--out {out} must end in .npy, or in .txt or .dat for text")
    require_replaceable(out)
    given = {"feature": feature, "size": size}
    changes = dict(settings or {}) | {key: value for key, value in given.items() if value}
    chosen, layer, own_size, scale = _choose_layer(config, model, changes, backend)
    gallery = Gallery(Path(draw), files, suffixes=["-magnitude", "-hog"]) if draw else None
    is_resizing = model is not None or config is not None or "size" in changes
    height, width = own_size if is_resizing else read_image(files[0]).shape[1:]
    if min(height, width) < layer.smallest:
        raise InputError(
            f"{files[0]}: {height} x {width} is too small: "
            f"one block needs {layer.smallest} x {layer.smallest} pixels"
        )
    if model is None and (scale := find_range(files, progress=progress)):
        log.info(f"{described(scale)} For a trained run's range, give --model.")
    scaler = Scaler(scale)
    must_learn = model is None and layer.learns
    if not must_learn:  # learning always gets the kernels, so that a seed means one thing
        skip_numba_if_small([len(files) * seconds_to_describe(layer, (height, width))])
    hog = chosen.table("hog")
    strokes = HOG(hog["cell"], 1, hog["bins"], hog["voting"])

    def prepare(image: Tensor) -> Tensor:
        if not is_resizing and image.shape[1:] != (height, width):
            raise InputError(
                f"it is {image.shape[1]} x {image.shape[2]}, but {files[0]} is {height} x {width}, "
                "so their vectors would not compare: give --size HEIGHT WIDTH"
            )
        return resize(image, (height, width))

    jpegs = AlikeJpegs((height, width))

    def read(batch: range) -> Tensor:
        if scale is None and (alike := jpegs.read([files[index] for index in batch])) is not None:
            return as_uint8(alike, backend)
        return stack([prepared(files[index], prepare, scaler.read) for index in batch])

    def describe(batch: range) -> NDArray:
        crops = read(batch)
        if gallery:
            for index, crop in zip(batch, crops, strict=True):
                gallery.save(index, magnitude_picture(crop), hog_picture(crop, strokes))
        return layer(crops.to(own_device)).cpu().numpy()

    with process_group(files) as group:
        own_device = group.device(device)
        layer.to(own_device)
        if must_learn:
            log.info("The words are learnt from these images. For a trained run's, give --model.")
            spacing = len(files) * height * width // _PIXELS_FOR_WORDS + 1
            layer.fit(read(range(0, len(files), spacing)), seed=chosen.seed)

        batch = max(1, _PIXELS_PER_BATCH // (height * width))
        own = read_ahead(describe, group.share(len(files), batch))
        done = 0
        with own_file(out) if group.leads else nullcontext() as file:
            for vectors in group.collect(own, len(files), batch):
                assert file
                _append(file, out, vectors, rows=len(files))
                done += len(vectors)
                progress("Features", done, len(files))
    if not group.leads:
        return []
    log.info(f"Wrote {len(files):,} x {vectors.shape[1]:,} values to {out}.")
    return files


def _choose_layer(
    config: ClassifierConfig | str | Path | None,
    source: ModelSource | None,
    changes: dict[str, Any],
    backend: Backend,
) -> tuple[ClassifierConfig, Joined, tuple[int, int], Scale]:
    """The config, features, size and scale of a trained model, or else new ones."""
    if source is None:
        chosen = override(as_config(ClassifierConfig, config or "human"), changes)
        if chosen.size == "auto" or chosen.feature == "auto":
            raise InputError("auto needs labels to choose by: train with it, and give --model RUN")
        return chosen, build_features(chosen, backend), chosen.size, None
    model = open_model(source, backend=backend)
    if not isinstance(model, Classifier):
        raise InputError(f"features needs a classifier, not a {model.config.kind}")
    if override(model.config, changes) != model.config:
        raise InputError("--model brings its own features and size: leave the other settings out")
    return model.config, model.features, model.size, model.pixel_range


def _append(file: BinaryIO, path: Path, vectors: NDArray, rows: int) -> None:
    is_start = file.tell() == 0
    if path.suffix.lower() == ".npy":
        if is_start:
            file.write(_npy_header(vectors, rows))
        file.write(np.ascontiguousarray(vectors).data)
        return
    # Nine digits bring any float32 back exactly.
    text = ("%.9g\n" * vectors.size % tuple(vectors.ravel().tolist())).encode()
    file.write(text.replace(b"\n", FEATURE_BLANKS + b"\n", 1) if is_start else text)


def _npy_header(vectors: NDArray, rows: int) -> bytes:
    """NumPy pads its header with spaces, and the mark takes the place of the last few."""
    fields = np.lib.format.header_data_from_array_1_0(vectors) | {"shape": (rows, vectors.shape[1])}
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, fields)
    return header.getvalue().replace(b" " * len(FEATURE_BLANKS) + b"\n", FEATURE_BLANKS + b"\n")
