"""Configs: settings in TOML files, found by name, read and checked."""

import difflib
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.files import read_text
from hoglbp_torch.core.settings import Config, check_setting, flattened, nested

C = TypeVar("C", bound=Config)

# Inside the package once it is installed, and beside it in a checkout.
_PACKAGE = Path(__file__).parents[1]
FOLDER = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def config_names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.toml"))


def read_settings(source: str | Path) -> dict[str, Any]:
    """The settings in a file, or in the config of that name. They are not checked yet."""
    names = config_names()
    path = FOLDER / f"{source}.toml" if source in names else Path(source)
    if not path.is_file():
        raise InputError(f"no config {source}: give a TOML file, or one of {', '.join(names)}")
    try:
        table = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    if not table:
        raise InputError(f"{path} holds no settings: copy one of {', '.join(names)} to start from")
    return {"kind": "classifier"} | flattened(table)


def parse_config(kind: type[C], settings: Mapping[str, Any], origin: object) -> C:
    """Check settings. An error starts with `origin`, and names the key."""
    name = kind.__struct_config__.tag
    annotations = kind.annotations()
    if settings.get("kind", name) != name:
        raise InputError(f"{origin} is the config of a {settings['kind']}, not of a {name}")
    values = {}
    for key, value in settings.items():
        if key in annotations:
            values[key] = check_setting(f"{origin}: {key}", value, annotations[key])
        elif key != "kind":
            alike = [known for known in annotations if known.endswith(f".{key}")]
            alike += difflib.get_close_matches(key, annotations, n=1, cutoff=0.8)
            hint = f"did you mean {alike[0]}?" if alike else "the reference lists those it has"
            raise InputError(f"{origin}: a {name} has no setting {key}; {hint}")
    try:
        return kind.from_settings(values)
    except msgspec.ValidationError as error:
        raise InputError(f"{origin}: {error}") from None


def as_config(kind: type[C], source: C | str | Path) -> C:
    """A config as it is, or by its name, or from its file."""
    if isinstance(source, kind):
        return source
    if isinstance(source, Config):
        return parse_config(kind, source.settings(), "this")
    if not isinstance(source, str | Path):
        raise InputError(f"a config is a name, a file or a result of read_config, not {source!r}")
    return parse_config(kind, read_settings(source), source)


def override(config: C, changes: Mapping[str, Any]) -> C:
    """A copy of `config` with some settings replaced. Keys look like "perceptron.hidden"."""
    return parse_config(type(config), config.settings() | flattened(dict(changes)), "options")


def as_toml(config: Config) -> bytes:
    return msgspec.toml.encode(nested(config.settings()))
