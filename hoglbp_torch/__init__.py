"""Classical visual recognition as PyTorch layers."""

import lazy_loader

from hoglbp_torch.core.forks import protect_forks

# The names in __init__.pyi are imported on first use, so that `--help` does not wait for torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

protect_forks()
