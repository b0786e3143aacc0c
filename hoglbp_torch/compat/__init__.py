"""The interfaces of other libraries, with their own numbers."""

from hoglbp_torch.compat.opencv import HOGDescriptor
from hoglbp_torch.compat.skimage import hog, local_binary_pattern

__all__ = ["HOGDescriptor", "hog", "local_binary_pattern"]
