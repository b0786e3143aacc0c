"""`hoglbp features`: feature vectors of images, streamed to a file."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.cli.console import progress_display, say
from hoglbp_torch.cli.inputs import Gallery, list_inputs, require_not_input
from hoglbp_torch.cli.parser import overrides
from hoglbp_torch.config import override, read_config
from hoglbp_torch.data.images import is_image, read_prepared
from hoglbp_torch.errors import InputError
from hoglbp_torch.features.hog import HOG
from hoglbp_torch.files import atomic_file
from hoglbp_torch.models.classifier import build_features, fit_to_size, stack
from hoglbp_torch.models.files import check_device
from hoglbp_torch.progress import counted
from hoglbp_torch.report.features import hog_picture, magnitude_picture
from hoglbp_torch.report.tables import printable
from hoglbp_torch.streams import batched, read_ahead

_PIXELS_PER_BATCH = 1_000_000


def run(options: Namespace) -> None:
    changes = overrides(options)
    config = read_config(options.config, changes)
    config = override(config, {"feature": options.feature or config.feature})
    device = check_device(options.device)
    layer = build_features(config, options.backend).to(device)
    files = list_inputs(options.inputs)
    require_not_input(options.out, files)
    if is_image(options.out.name):
        raise InputError(f"--out {options.out} names an image: use .npy or .txt, and --draw DIR")
    gallery = (
        Gallery(options.draw, files, suffixes=["-magnitude", "-hog"]) if options.draw else None
    )
    size = config.size if "size" in changes else read_prepared(files[0], _size)
    batch = max(1, _PIXELS_PER_BATCH // (size[0] * size[1]))

    def prepare(image: Tensor) -> Tensor:
        crop = fit_to_size(image, size, layer)
        if "size" not in changes and _size(image) != size:
            raise InputError(
                f"it is {image.shape[1]} x {image.shape[2]}, but {files[0]} is {size[0]} x "
                f"{size[1]}, so their vectors would differ in length: give --size HEIGHT WIDTH"
            )
        return crop

    def crops() -> Iterator[Tensor]:
        images = read_ahead(lambda file: read_prepared(file, prepare), files, batch)
        for index, crop in enumerate(images):
            if gallery:
                hog = HOG(**config.hog.keywords(), backend=options.backend)
                gallery.save(index, magnitude_picture(crop), hog_picture(crop, hog))
            yield crop

    with progress_display() as progress, atomic_file(options.out) as file:
        for some in batched(counted(crops(), len(files), "Features", progress), batch):
            vectors = layer(stack(some).to(device)).cpu().numpy()
            _append(file, options.out, vectors, rows=len(files))
    for name in files:
        print(printable(name))
    say(f"Wrote {len(files):,} x {vectors.shape[1]:,} values to {options.out}.")


def _size(image: Tensor) -> tuple[int, int]:
    return image.shape[1], image.shape[2]


def _append(file: BinaryIO, path: Path, vectors: NDArray, rows: int) -> None:
    if path.suffix.lower() != ".npy":
        # Nine digits bring any float32 back exactly.
        file.write(("%.9g\n" * vectors.size % tuple(vectors.ravel().tolist())).encode())
        return
    if file.tell() == 0:
        header = np.lib.format.header_data_from_array_1_0(vectors)
        np.lib.format.write_array_header_1_0(file, header | {"shape": (rows, vectors.shape[1])})
    file.write(vectors.data)
