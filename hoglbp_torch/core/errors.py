"""Errors for the mistakes that a user can put right."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """A file, image or setting cannot be used. The message names it, and the remedy."""


class MissingExtraError(InputError, ImportError):
    """An optional package is not installed. The message has the command that installs it."""


def require_choice(name: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


@contextmanager
def naming(file: object) -> Iterator[None]:
    """Start the message of any `InputError` with the file that it is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{file}: {error}") from None


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Put this around the imports of packages that only some users need."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f'this needs {error.name}: in a checkout of hoglbp-torch, run pip install ".[{extra}]"'
        ) from None
