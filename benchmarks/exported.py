"""Exported files in onnxruntime: do they give the library's answers, and how fast?"""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from torch import Tensor

import hoglbp_torch as hl
from benchmarks.timing import THREADS, duration, print_table, seconds
from hoglbp_torch.core.boxes import iou
from hoglbp_torch.features.resize import resize

_CLASSIFIERS = {"human": "people", "auto": "signs", "building": "buildings", "identity": "orl"}
_DETECTORS = {"face": "faces", "pedestrian": "pedestrians"}
_SIZE = 480, 640


def run(data: Path) -> None:
    header = ["Model", "The library's answer", "An image", "In the library", "Of its speed", "File"]
    with tempfile.TemporaryDirectory() as folder:
        print_table("In onnxruntime", header, _rows(data, Path(folder)))


def _rows(data: Path, folder: Path) -> Iterator[list]:
    for config, name in _CLASSIFIERS.items():
        model = hl.train(data / name, config, out=folder / config).model
        arrays = [_as_array(hl.read_image(sample)) for sample in model.data.test]
        session = _session(file := hl.export(model, folder / f"{config}.onnx"))
        names = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
        got = [names[session.run(None, {"image": each})[0].argmax()] for each in arrays]
        wanted = [each["label"] for each in model(arrays, 0.5 if model.positive else None)]
        same = sum(map(str.__eq__, got, wanted))
        yield [f"`{config}`", f"{same:,} of {len(got):,}", *_costs(model, session, arrays, file)]

    for name, source in _DETECTORS.items():
        model, photos = hl.load(name), hl.read_dataset(data / source).test
        arrays = [_as_array(resize(hl.read_image(sample), _SIZE)) for sample in photos]
        session = _session(file := hl.export(model, folder / f"{name}.onnx", _SIZE))
        same = total = 0
        for array, result in zip(arrays, model(arrays), strict=True):
            overlaps = iou(result["boxes"].numpy(), session.run(None, {"image": array})[0])
            same += (overlaps >= 0.9).any(axis=1).sum()
            total += max(overlaps.shape)
        yield [f"`{name}`", f"{same:,} of {total:,} boxes", *_costs(model, session, arrays, file)]


def _as_array(image: Tensor) -> NDArray:
    return np.ascontiguousarray(image.expand(3, -1, -1).permute(1, 2, 0).numpy())


def _session(file: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    return onnxruntime.InferenceSession(file, options)


def _costs(
    model: hl.Model, session: onnxruntime.InferenceSession, arrays: list[NDArray], file: Path
) -> list[str]:
    """One image a call."""
    some = arrays[:30]
    theirs = seconds(lambda: [session.run(None, {"image": each}) for each in some]) / len(some)
    ours = seconds(lambda: [model([each]) for each in some]) / len(some)
    size = f"{file.stat().st_size / 1e6:.1f} MB"
    return [duration(theirs), duration(ours), f"{ours / theirs:.2f}x", size]
