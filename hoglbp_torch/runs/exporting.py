"""Write a model or a layer as one ONNX file, traced from its torch definition."""

import json
import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from torch import nn

from hoglbp_torch.core.errors import InputError, needs_extra
from hoglbp_torch.core.files import atomic_file
from hoglbp_torch.core.progress import log
from hoglbp_torch.core.settings import Share, checked
from hoglbp_torch.runs.graphs import Graph, graph_of
from hoglbp_torch.runs.opening import ModelSource, open_model
from hoglbp_torch.task.model import Model

_OPSET = 18
_PRODUCER = "hoglbp-torch"


@checked
def export(
    model: ModelSource | nn.Module,
    out: str | Path,
    size: Sequence[int] | None = None,
    *,
    threshold: Share | None = None,
    **search: float | None,
) -> Path:
    """Do what `hoglbp export` does: write an ONNX file, once onnxruntime has agreed with it.

    Args:
        model: a classifier or a detector, a run, or what `load` takes. Or any layer, whose file
            takes `images`, N x 3 x height x width uint8, and gives `features`.
        out: the file. Only an earlier export is replaced.
        size: the height and width of a detector's or a layer's images.
        threshold: the least score that a detector reports, in place of its own.
        search: a detector's `smallest`, `largest`, `step` or `scale_step`.
    """
    with needs_extra("onnx"):
        import onnx
        import onnxruntime  # noqa: F401
        import onnxscript  # noqa: F401

    out = Path(out)
    if out.suffix.lower() != ".onnx":
        raise InputError(f"--out {out} must end in .onnx")
    if out.is_file() and out.stat().st_size and not _is_an_export(out):
        raise InputError(f"{out} exists, and is not an earlier export: choose another --out")
    if isinstance(model, Model) or not isinstance(model, nn.Module):
        model = open_model(model, search=search)
    graph = graph_of(deepcopy(model).cpu().eval(), size, threshold)

    exported = _traced(graph)
    exported.producer_name = _PRODUCER
    metadata = {key: json.dumps(value) for key, value in graph.metadata.items()}
    onnx.helper.set_model_props(exported, metadata)
    for each in *exported.graph.node, *exported.graph.value_info, exported.graph:
        each.ClearField("metadata_props")  # these would name this computer's files
    content = exported.SerializeToString()
    _check(graph, content)
    with atomic_file(out) as file:
        file.write(content)
    log.info(f"It takes {graph.description}, and gives the library's results in onnxruntime.")
    return out


def _is_an_export(path: Path) -> bool:
    """An ONNX file names its producer in its first few bytes."""
    with path.open("rb") as file:
        return _PRODUCER.encode() in file.read(64)


def _traced(graph: Graph) -> Any:
    try:
        with torch.no_grad(), _quietly():
            program = torch.onnx.export(
                graph,
                (graph.examples[0],),
                input_names=[graph.input],
                output_names=graph.outputs,
                dynamic_shapes=(graph.free_axes,) if graph.free_axes else None,
                opset_version=_OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).strip().partition("\n")[0]
        raise InputError(f"{graph.name} cannot be exported: {reason}") from error
    assert program
    return program.model_proto


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter talks at length about matters that a user cannot change."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)


def _check(graph: Graph, content: bytes) -> None:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    try:
        session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        outputs = [session.run(None, {graph.input: each.numpy()}) for each in graph.examples]
    except Exception as error:  # its errors have no other class in common
        raise InputError(f"onnxruntime cannot run {graph.name}: {error}") from error
    if not all(map(graph.agrees, graph.examples, outputs)):
        raise InputError(
            f"in onnxruntime, {graph.name} does not give the library's results, "
            "so no file was written"
        )
