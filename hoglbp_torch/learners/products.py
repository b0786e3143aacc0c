"""The matrix products in which most learners spend their time."""

import torch
from torch import Tensor
from torch.nn import functional

_GRAM_ROWS = 256


def dense(vectors: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`vectors @ weight.T + bias`.

    A large product on a CPU is posed as a 1 x 1 convolution. Torch gives those to oneDNN, which
    uses the widest registers of any maker's processor, and is up to twice as fast as its BLAS.
    """
    large = min(len(vectors), len(weight)) >= 32 and vectors.shape[1] >= 64
    if not (large and vectors.is_cpu and vectors.dtype == torch.float32):
        return functional.linear(vectors, weight, bias)
    column, filters = vectors[None, :, None], weight[:, None, None]
    products = functional.conv2d(column.permute(0, 3, 1, 2), filters.permute(0, 3, 1, 2), bias)
    return products[0, :, :, 0].T


def weighted_sums(weights: Tensor, vectors: Tensor) -> Tensor:
    """`weights @ vectors`, by the same route, without copying the vectors' transpose."""
    if not (min(weights.shape) >= 32 and vectors.is_cpu and vectors.dtype == torch.float32):
        return weights @ vectors
    row, filters = vectors[None, :, None], weights.contiguous()[:, :, None, None]
    return functional.conv2d(row, filters)[0, :, 0]


def gram(vectors: Tensor) -> Tensor:
    """`vectors @ vectors.T`. It is symmetric, so only about half is computed."""
    products = vectors.new_empty(len(vectors), len(vectors))
    for start in range(0, len(vectors), _GRAM_ROWS):
        stop = start + _GRAM_ROWS
        band = dense(vectors[start:], vectors[start:stop])
        products[start:, start:stop] = band
        products[start:stop, start:] = band.T
    return products
