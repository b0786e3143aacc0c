"""A former address. Delete this file once nothing imports it."""

from hoglbp_torch.features.colour import ColourHistogram as ColourHistogram
