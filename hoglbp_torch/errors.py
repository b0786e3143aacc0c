"""The one exception for mistakes that a user can put right."""


class InputError(ValueError):
    """A file, image or setting cannot be used. The message names it, and the remedy."""


def require_positive(**settings: float) -> None:
    """Refuse any setting that is not above zero, by its name."""
    for name, value in settings.items():
        if not value > 0:
            raise InputError(f"{name} must be above 0, not {value}")


def require_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
