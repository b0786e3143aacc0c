"""Tidy a traced ONNX graph, so that its file is small and runs quickly. Needs the `onnx` extra."""

import numpy as np
from numpy.typing import NDArray
from onnxscript import ir, optimizer

_LARGEST_FOLDED = 10_000  # values; a runtime works out a larger constant as it opens the file
_LIMITS = "starts", "ends", "axes", "steps"  # the inputs of a Slice, after its tensor


def simplify(model: ir.Model) -> None:
    # A second round takes as long as the first, and finds nothing that a runtime would not.
    optimizer.optimize(model, num_iterations=1, output_size_limit=_LARGEST_FOLDED)
    for node in model.graph:
        _join_slices(node, model.graph)
    optimizer.remove_unused_nodes(model)


def _join_slices(node: ir.Node, graph: ir.Graph) -> None:
    """Make a slice of a slice one step. Torch cuts each axis apart, and each cut is a copy."""
    own = _slice_limits(node)
    source = node.inputs[0].producer() if own else None
    earlier = _slice_limits(source) if source else None
    if not (own and source and earlier):
        return
    axes = np.concatenate([earlier["axes"], own["axes"]])
    if axes.min() < 0 or len(set(axes)) < len(axes):  # they may cut the same axis
        return
    node.replace_input_with(0, source.inputs[0])
    for place, name in enumerate(_LIMITS, start=1):
        joined = ir.tensor(np.concatenate([earlier[name], own[name]]))
        value = ir.val(
            f"{node.outputs[0].name}_{name}", joined.dtype, joined.shape, const_value=joined
        )
        graph.register_initializer(value)
        node.replace_input_with(place, value)


def _slice_limits(node: ir.Node) -> dict[str, NDArray] | None:
    """None unless the node is a Slice whose limits are all given, and constant."""
    if node.op_type != "Slice":
        return None
    tensors = [value.const_value for value in node.inputs[1:] if value is not None]
    arrays = [tensor.numpy() for tensor in tensors if tensor is not None]
    return dict(zip(_LIMITS, arrays, strict=True)) if len(arrays) == len(_LIMITS) else None
