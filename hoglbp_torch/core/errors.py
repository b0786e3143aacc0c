"""The one exception for mistakes that a user can put right."""

from collections.abc import Collection


class InputError(ValueError):
    """A file, image or setting cannot be used. The message names it, and the remedy."""


def require_choice(name: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
