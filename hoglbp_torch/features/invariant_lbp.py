"""A former address. Delete this file once nothing imports it."""

from hoglbp_torch.features.pooled_lbp import RotationInvariantLBP as RotationInvariantLBP
