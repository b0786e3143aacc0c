"""Write a model or a layer as one ONNX file, traced from its torch definition."""

import json
import logging
import warnings
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from hoglbp_torch.core.errors import InputError, needs_extra
from hoglbp_torch.core.progress import log
from hoglbp_torch.core.settings import Share, Side, check_setting, checked
from hoglbp_torch.data.marks import ONNX_PRODUCER, own_file, require_replaceable
from hoglbp_torch.data.pixel_range import PixelRange
from hoglbp_torch.kernels.small_jobs import skip_numba_if_small
from hoglbp_torch.runs.model_files import ModelSource, open_model
from hoglbp_torch.runs.tasks import task_of
from hoglbp_torch.task.export_graph import Graph, Size, synthetic_image
from hoglbp_torch.task.model import Model


class LayerGraph(Graph):
    input, outputs = "images", ["features"]
    free_axes = (0,)

    def __init__(self, layer: nn.Module, size: Size) -> None:
        super().__init__(layer)
        images = torch.stack([synthetic_image(size, seed) for seed in range(3)])
        self.examples = [images, images[:1]]
        self.description = f"any number of images of {size[0]} x {size[1]}"

    def forward(self, images: Tensor) -> Tensor:
        return self.model(images)

    def agrees(self, example: Tensor, outputs: Sequence[NDArray]) -> bool:
        """A descriptor that lies between two words may take either, so a few values may differ."""
        wanted = self.model(example).detach().numpy()
        return bool(np.linalg.norm(outputs[0] - wanted) <= 0.1 * np.linalg.norm(wanted) + 1e-4)


class ScaledGraph(Graph):
    """A model with a range: its file takes a camera's own values, and scales them itself."""

    model: Graph

    def __init__(self, graph: Graph, pixel_range: PixelRange) -> None:
        super().__init__(graph)
        self.low, self.gain = pixel_range.low, 255 / (pixel_range.high - pixel_range.low)
        self.outputs, self.free_axes = graph.outputs, graph.free_axes
        self.examples = [self.low + example.float() / self.gain for example in graph.examples]
        self.metadata = graph.metadata | {"pixel_range": [pixel_range.low, pixel_range.high]}
        self.description = f"{graph.description}, as float32 values such as {pixel_range}"

    def forward(self, image: Tensor) -> Tensor | tuple[Tensor, ...]:
        return self.model(self._as_bytes(image))

    def agrees(self, example: Tensor, outputs: Sequence[NDArray]) -> bool:
        return self.model.agrees(self._as_bytes(example), outputs)

    def _as_bytes(self, image: Tensor) -> Tensor:
        return ((image - self.low) * self.gain + 0.5).clamp(0, 255).floor().to(torch.uint8)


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
    require_replaceable(out)
    if isinstance(model, Model) or not isinstance(model, nn.Module):
        model = open_model(model, search=search)
    size = check_setting("size", size, tuple[Side, Side] | None)
    graph = _graph_of(deepcopy(model).cpu().eval(), size, threshold)
    if isinstance(model, Model) and isinstance(model.pixel_range, PixelRange):
        graph = ScaledGraph(graph, model.pixel_range)
    if isinstance(model, Model):
        sizes = [(image.shape[0], image.shape[1]) for image in graph.examples]
        skip_numba_if_small(map(model.seconds_without_kernels, sizes))

    name = f"this {type(model).__name__}"
    exported = _traced(graph, name)
    exported.producer_name = ONNX_PRODUCER
    metadata = {key: json.dumps(value) for key, value in graph.metadata.items()}
    onnx.helper.set_model_props(exported, metadata)
    for each in *exported.graph.node, *exported.graph.value_info, exported.graph:
        each.ClearField("metadata_props")  # these would name this computer's files
    content = exported.SerializeToString()
    _check(graph, content, name)
    with own_file(out) as file:
        file.write(content)
    log.info(f"It takes {graph.description}, and gives the library's results in onnxruntime.")
    return out


def _traced(graph: Graph, name: str) -> Any:
    from hoglbp_torch.runs.simplifying import simplify

    free_axes = dict.fromkeys(graph.free_axes, torch.export.Dim.DYNAMIC)
    silenced = logging.root.manager.disable
    logging.disable(logging.WARNING)  # the exporter says much that a user cannot act on
    try:
        with torch.no_grad(), warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                graph,
                (graph.examples[0],),
                input_names=[graph.input],
                output_names=graph.outputs,
                dynamic_shapes=(free_axes,) if free_axes else None,
                opset_version=18,
                dynamo=True,
                optimize=False,
                verbose=False,
            )
            assert program
            simplify(program.model)
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).strip().partition("\n")[0]
        raise InputError(f"{name} cannot be exported: {reason}") from error
    finally:
        logging.disable(silenced)
    return program.model_proto


def _check(graph: Graph, content: bytes, name: str) -> None:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    try:
        session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        outputs = [session.run(None, {graph.input: each.numpy()}) for each in graph.examples]
    except Exception as error:  # its errors have no other class in common
        raise InputError(f"onnxruntime cannot run {name}: {error}") from error
    if not all(map(graph.agrees, graph.examples, outputs)):
        raise InputError(
            f"in onnxruntime, {name} does not give the library's results, so no file was written"
        )


def _graph_of(model: nn.Module, size: Size | None, threshold: float | None) -> Graph:
    if isinstance(model, Model):
        model.require_fitted()
        return task_of(model.config.kind).graph(model, size, threshold)
    if threshold is not None:
        raise InputError("--threshold is for a detector: a layer's file gives all its values")
    return LayerGraph(model, size or (160, 96))
