"""The types of settings. A setting's range is written once, in its annotation."""

import inspect
import math
import re
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any, Literal, Self, TypeVar, cast, get_args, get_origin

import msgspec
from msgspec import Meta

from hoglbp_torch.core.errors import InputError

Function = TypeVar("Function", bound=Callable)

# A model fills these arguments in by itself, so no config sets them.
_NOT_SETTINGS = {
    "inputs", "classes", "outputs", "backend", "seed", "progress", "test", "on_epoch", "weights"
}  # fmt: skip


def up_to(most: int) -> Meta:
    """The range of a whole number from 1 to `most`."""
    return Meta(ge=1, le=most)


Count = Annotated[int, up_to(10**9)]
Side = Annotated[int, up_to(4096)]
Positive = Annotated[float, Meta(gt=0)]
NotNegative = Annotated[float, Meta(ge=0)]
Share = Annotated[float, Meta(ge=0, le=1)]
PositiveShare = Annotated[float, Meta(gt=0, le=1)]
Auto = Literal["auto"]  # training chooses the value, and the setting stays "auto"
Backend = Literal["auto", "torch"]


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """A table of settings."""


class Config(Settings, frozen=True, tag_field="kind"):
    """Settings that every kind of model has.

    Args:
        seed: for the split, the starting weights and the shuffling.
        test_share: the share that is held out, if the data has no test part.
        split: "ordered" holds out the last files of each class, and "random" any.
        folds: cross-validate in so many parts.
        fold: the one part to test on, from 1. Without it, each takes its turn.
        groups: a regular expression. Images whose paths give the same match stay on one side of
            every split.
    """

    seed: Annotated[int, Meta(ge=0, le=2**62)] = 0
    test_share: Annotated[float, Meta(ge=0, lt=1)] = 0.2
    split: Literal["random", "ordered"] = "random"
    folds: Annotated[int, Meta(ge=2, le=1000)] | None = None
    fold: Annotated[int, up_to(1000)] | None = None
    groups: str | None = None

    def __post_init__(self) -> None:
        if self.fold and self.fold > (self.folds or 0):
            raise ValueError(f"fold ({self.fold}) must not be above folds")
        if self.groups is not None:
            check_pattern(self.groups)

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)

    @classmethod
    def annotations(cls) -> dict[str, Any]:
        """The type of every setting, by a key such as "colour.channels"."""
        return _annotations(cls)

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> Self:
        """A config from checked values, under the keys of `annotations`."""
        return msgspec.convert(nested(settings), cls)

    def settings(self) -> dict[str, Any]:
        """Every setting that has a value, under the keys of `annotations`."""
        values = flattened(msgspec.to_builtins(self))
        return {key: value for key, value in values.items() if value is not None}


def _annotations(table: type[Settings]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for field in msgspec.structs.fields(table):
        if isinstance(field.default, Settings):
            found |= flattened({field.name: _annotations(field.type)})
        else:
            found[field.name] = field.type
    return found


def flattened(table: dict[str, Any]) -> dict[str, Any]:
    """`{"hog": {"cell": 4}}` becomes `{"hog.cell": 4}`."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        if isinstance(value, dict):
            flat |= {f"{key}.{name}": each for name, each in flattened(value).items()}
        else:
            flat[key] = value
    return flat


def nested(settings: dict[str, Any]) -> dict[str, Any]:
    """The reverse of `flattened`."""
    table: dict[str, Any] = {}
    for key, value in settings.items():
        section, _, name = key.rpartition(".")
        inner = table.setdefault(section, {}) if section else table
        inner[name] = value
    return table


def check_setting(name: str, value: Any, annotation: Any) -> Any:
    """`value` as its annotation's type, or an error that names the setting."""
    value = _plain(value)
    if isinstance(value, float) and not math.isfinite(value):
        raise InputError(f"{name} = {value}: expected a finite number")
    try:
        return msgspec.convert(value, annotation)
    except msgspec.ValidationError as error:
        reason = str(error).replace("`", "").replace(" | null", "").partition(" - at $")[0].lower()

    if get_origin(annotation) is Literal:
        reason = f"expected one of {', '.join(map(str, get_args(annotation)))}"
    elif Auto in get_args(annotation):
        reason += '; write "auto" to let training choose'
    elif type(None) in get_args(annotation):
        reason += "; leave it out for none"
    raise InputError(f"{name} = {value!r}: {reason}")


def check_pattern(pattern: str) -> None:
    """Refuse a pattern for groups that is not a regular expression."""
    try:
        re.compile(pattern)
    except re.error as error:
        raise InputError(
            f"groups '{pattern}' is not a regular expression ({error.msg}): "
            r"write one such as 'person\d+'"
        ) from None
    if not pattern:
        raise InputError(r"groups is empty: give a regular expression such as 'person\d+'")


def _plain(value: Any) -> Any:
    """NumPy's and torch's numbers as Python's. This module imports neither, so it asks."""
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return value.tolist() if hasattr(value, "tolist") else value


def settings_of(function: Callable) -> dict[str, inspect.Parameter]:
    """The arguments of a constructor or a `fit` that a config may set: those with a default."""
    return {
        name: parameter
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.default is not parameter.empty and name not in _NOT_SETTINGS
    }


def checked(function: Function) -> Function:
    """Hold each argument to the range or the choices in its annotation, if it has any."""
    signature = inspect.signature(function)
    annotations = {name: parameter.annotation for name, parameter in signature.parameters.items()}
    limited = {name for name in annotations if _has_limits(annotations[name])}

    @wraps(function)
    def call(*positional: Any, **named: Any) -> Any:
        given = signature.bind(*positional, **named)
        for name, value in given.arguments.items():
            if name in limited:
                given.arguments[name] = check_setting(name, value, annotations[name])
        return function(*given.args, **given.kwargs)

    return cast(Function, call)


def _has_limits(annotation: Any) -> bool:
    is_limit = get_origin(annotation) in (Annotated, Literal)
    return is_limit or any(map(_has_limits, get_args(annotation)))
