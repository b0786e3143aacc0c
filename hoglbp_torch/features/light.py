"""A former address. Delete this file once nothing imports it."""

from hoglbp_torch.features.lookup import as_curves as as_curves
from hoglbp_torch.features.lookup import balancing_gains as balancing_gains
from hoglbp_torch.features.lookup import white_points as white_points
