"""`hoglbp features`: feature vectors of images, streamed to a file."""

from argparse import Namespace
from contextlib import nullcontext
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.cli.console import progress_display, say
from hoglbp_torch.cli.inputs import Gallery, list_inputs, require_not_input
from hoglbp_torch.cli.parser import overrides
from hoglbp_torch.cli.workers import join_team
from hoglbp_torch.config import ClassifierConfig, override, read_config
from hoglbp_torch.data.images import read_image, read_prepared
from hoglbp_torch.errors import InputError
from hoglbp_torch.features.hog import HOG
from hoglbp_torch.features.joined import Joined
from hoglbp_torch.features.resize import resize
from hoglbp_torch.files import atomic_file
from hoglbp_torch.models.classifier import stack
from hoglbp_torch.models.files import check_device, load
from hoglbp_torch.models.parts import build_features, fit_features
from hoglbp_torch.report.features import hog_picture, magnitude_picture
from hoglbp_torch.report.tables import printable
from hoglbp_torch.streams import read_ahead

_PIXELS_PER_BATCH, _PIXELS_FOR_WORDS = 1_000_000, 20_000_000


def run(options: Namespace) -> None:
    files = list_inputs(options.inputs)
    require_not_input(options.out, files)
    if options.out.suffix.lower() not in (".npy", ".txt", ".dat"):
        raise InputError(f"--out {options.out} must end in .npy, or in .txt or .dat for text")
    config, layer = _choose_layer(options)
    gallery = (
        Gallery(options.draw, files, suffixes=["-magnitude", "-hog"]) if options.draw else None
    )
    resizing = options.model or options.config or "size" in overrides(options)
    height, width = config.size if resizing else read_image(files[0]).shape[1:]
    if min(height, width) < layer.smallest:
        raise InputError(
            f"{'--size' if resizing else files[0]}: {height} x {width} is too small: "
            f"one block needs {layer.smallest} x {layer.smallest} pixels"
        )
    strokes = HOG(config.hog.cell, 1, config.hog.bins, config.hog.voting)

    def prepare(image: Tensor) -> Tensor:
        if not resizing and image.shape[1:] != (height, width):
            raise InputError(
                f"it is {image.shape[1]} x {image.shape[2]}, but {files[0]} is {height} x {width}, "
                "so their vectors would not compare: give --size HEIGHT WIDTH"
            )
        return resize(image, (height, width))

    def read(batch: range) -> Tensor:
        return stack([read_prepared(files[index], prepare) for index in batch])

    def describe(batch: range) -> NDArray:
        crops = read(batch)
        for index, crop in zip(batch, crops, strict=True) if gallery else ():
            assert gallery
            gallery.save(index, magnitude_picture(crop), hog_picture(crop, strokes))
        return layer(crops.to(device)).cpu().numpy()

    with join_team(files) as team:
        layer.to(device := check_device(team.device(options.device)))
        if layer.state_dict() and not options.model:
            say("The words are learnt from these images. For those of a trained run, give --model.")
            spacing = len(files) * height * width // _PIXELS_FOR_WORDS + 1
            fit_features(layer, read(range(0, len(files), spacing)), config.seed)
        batch, done = max(1, _PIXELS_PER_BATCH // (height * width)), 0
        own = read_ahead(describe, team.share(len(files), batch))
        with (
            atomic_file(options.out, durable=False) if team.leads else nullcontext() as file,
            progress_display(team.leads) as progress,
        ):
            for vectors in team.collect(own, len(files), batch):
                assert file
                _append(file, options.out, vectors, rows=len(files))
                done += len(vectors)
                progress("Features", done, len(files))
    if team.leads:
        print(*map(printable, files), sep="\n")
        say(f"Wrote {len(files):,} x {vectors.shape[1]:,} values to {options.out}.")


def _choose_layer(options: Namespace) -> tuple[ClassifierConfig, Joined]:
    changes = overrides(options) | ({"feature": options.feature} if options.feature else {})
    model = load(options.model, backend=options.backend) if options.model else None
    config = model.config if model else read_config(options.config or "human", changes)
    if not isinstance(config, ClassifierConfig):
        raise InputError(f"features needs a classifier's settings, not a {config.kind}'s")
    if model and override(config, changes) != config:
        raise InputError("--model brings its own features and size: leave the other settings out")
    return config, model.features if model else build_features(config, options.backend)


def _append(file: BinaryIO, path: Path, vectors: NDArray, rows: int) -> None:
    if path.suffix.lower() != ".npy":
        # Nine digits bring any float32 back exactly.
        file.write(("%.9g\n" * vectors.size % tuple(vectors.ravel().tolist())).encode())
        return
    if file.tell() == 0:
        header = np.lib.format.header_data_from_array_1_0(vectors)
        np.lib.format.write_array_header_1_0(file, header | {"shape": (rows, vectors.shape[1])})
    file.write(np.ascontiguousarray(vectors).data)
