"""The matrix products in which most learners spend their time."""

import torch
from torch import Tensor
from torch.nn import functional

from hoglbp_torch.core.devices import runs_on_cpu

_GRAM_ROWS = 256
_DILATION = 2  # changes nothing in a 1 x 1 filter, but without it torch shuns oneDNN on one thread


def dense(vectors: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`vectors @ weight.T + bias`.

    A large product on a CPU is posed as a 1 x 1 convolution. Torch gives those to oneDNN, which
    uses the widest registers of any maker's processor, and is up to twice as fast as its BLAS.
    """
    is_usual = runs_on_cpu(vectors) and vectors.dtype == torch.float32
    if not is_usual or min(len(vectors), len(weight)) < 32 or vectors.shape[1] < 64:
        return functional.linear(vectors, weight, bias)
    column = vectors[None, :, None].permute(0, 3, 1, 2)  # an image one pixel wide
    filters = weight[:, None, None].permute(0, 3, 1, 2)
    products = functional.conv2d(column, filters, bias, dilation=_DILATION)
    return products[0, :, :, 0].T


def weighted_sums(weights: Tensor, vectors: Tensor) -> Tensor:
    """`weights @ vectors`, by oneDNN too. It gives no gradient."""
    is_usual = vectors.is_cpu and vectors.dtype == torch.float32 and vectors.is_contiguous()
    if min(weights.shape) < 32 or not is_usual or not torch.backends.mkldnn.is_available():
        return weights @ vectors
    # Unlike a convolution, this takes the transpose as it lies.
    return torch.ops.mkldnn._linear_pointwise(weights.contiguous(), vectors.T, None, "none", [], "")


def gram(vectors: Tensor) -> Tensor:
    """`vectors @ vectors.T`. It is symmetric, so only about half is computed."""
    if not vectors.is_cpu:
        return vectors @ vectors.T
    products = vectors.new_empty(len(vectors), len(vectors))
    for start in range(0, len(vectors), _GRAM_ROWS):
        stop = start + _GRAM_ROWS
        band = dense(vectors[start:], vectors[start:stop])
        products[start:, start:stop] = band
        products[start:stop, start:] = band.T
    return products
