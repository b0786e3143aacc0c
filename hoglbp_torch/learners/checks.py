"""What every learner asks of its training samples."""

from typing import Annotated

import torch
from msgspec import Meta
from torch import Tensor

from hoglbp_torch.core.errors import InputError

Classes = Annotated[int, Meta(ge=2)]


def check_vectors(vectors: Tensor, weight: Tensor) -> Tensor:
    """N finite vectors as long as `weight`'s rows, in its dtype and on its device."""
    vectors = torch.as_tensor(vectors).detach().to(weight)
    if vectors.ndim != 2 or vectors.shape[1] != weight.shape[-1] or len(vectors) == 0:
        raise InputError(
            f"vectors must be N x {weight.shape[-1]} with N above 0, not {tuple(vectors.shape)}"
        )
    if not torch.stack(vectors.aminmax()).isfinite().all():
        raise InputError("the vectors hold NaN or infinite values")
    return vectors


def check_samples(
    vectors: Tensor, labels: Tensor, weight: Tensor, classes: int
) -> tuple[Tensor, Tensor]:
    """As `check_vectors`, with N int64 labels."""
    vectors = check_vectors(vectors, weight)
    return vectors, check_labels(labels, len(vectors), classes, weight.device)


def check_labels(labels: Tensor, count: int, classes: int, device: torch.device) -> Tensor:
    labels = torch.as_tensor(labels, device=device).flatten()
    if len(labels) != count or not count:
        raise InputError(f"there are {count} vectors but {len(labels)} labels")
    whole = labels.long()
    wrong = (whole != labels) | (whole < 0) | (whole >= classes)
    if wrong.any():
        raise InputError(
            f"labels must be whole numbers from 0 to {classes - 1}, not {labels[wrong][0].item()}"
        )
    return whole
