"""Packages that only some users need."""

from collections.abc import Iterator
from contextlib import contextmanager

from hoglbp_torch.core.errors import InputError


class MissingExtraError(InputError, ImportError):
    """An optional package is not installed. The message has the command that installs it."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Put this around the imports of an extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f'this needs {error.name}: in a checkout of hoglbp-torch, run pip install ".[{extra}]"'
        ) from None
