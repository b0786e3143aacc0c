"""The catalogue's classes: their settings, and how to call them."""

import inspect
import pkgutil
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from hoglbp_torch.classify.catalogue import FEATURES, LEARNERS

# Arguments that a classifier fills in by itself, if a constructor or a `fit` has them.
_SUPPLIED = {
    "inputs",
    "classes",
    "outputs",
    "backend",
    "seed",
    "progress",
    "test",
    "on_epoch",
    "weights",
}


def part_class(name: str) -> Any:
    listed = (FEATURES | LEARNERS)[name]
    return pkgutil.resolve_name(listed) if isinstance(listed, str) else listed


def listed_name(part: object, catalogue: Mapping[str, Any]) -> str | None:
    return next((name for name in catalogue if type(part) is part_class(name)), None)


@cache
def settings_of(part: type) -> dict[str, inspect.Parameter]:
    """The arguments of its constructor and its `fit` that a config may set."""
    functions = [part, part.fit] if hasattr(part, "fit") else [part]
    return {
        name: parameter
        for function in functions
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.default is not parameter.empty and name not in _SUPPLIED
    }


def call_with(function: Callable, *positional: Any, **offered: Any) -> Any:
    """Call a function with those of the offered arguments that it has names for."""
    wanted = inspect.signature(function).parameters
    return function(*positional, **{name: offered[name] for name in offered if name in wanted})
