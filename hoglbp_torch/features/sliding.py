"""A former address. Delete this file once nothing imports it."""

from hoglbp_torch.features.fhog import window_scores as window_scores
