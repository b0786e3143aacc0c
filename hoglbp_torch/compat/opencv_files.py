"""A `HOGDescriptor`'s XML and YAML files."""

import re
from pathlib import Path
from xml.etree import ElementTree

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.files import atomic_file, read_text
from hoglbp_torch.data.streams import batched

Field = float | tuple[float, ...]

_KIND = "opencv-object-detector-hog"
_NUMBERS_IN_A_LINE = 4  # OpenCV limits a line's length


def read_descriptor(path: Path, name: str) -> dict[str, list[float]] | None:
    """The numbers under each key of the entry of this name, or of the first."""
    import yaml

    text = read_text(path).lstrip()
    try:
        if text.startswith("<"):
            entries = {
                entry.tag: {field.tag: "".join(field.itertext()).split() for field in entry}
                for entry in ElementTree.fromstring(text)
            }
        else:  # OpenCV's first line is not valid YAML
            entries = yaml.load(re.sub(r"\A%YAML.*", "", text), yaml.BaseLoader)
        entry = entries.get(name) if name else next(iter(entries.values()), None)
        if not isinstance(entry, dict) or "winSize" not in entry:
            return None
        return {key: _numbers(words) for key, words in entry.items()}
    except (ElementTree.ParseError, yaml.YAMLError, ValueError, AttributeError, TypeError) as error:
        reason = " ".join(str(error).split())
        raise InputError(f"{path} is not a HOGDescriptor's XML or YAML: {reason}") from None


def _numbers(words: str | list[str]) -> list[float]:
    return [float(words)] if isinstance(words, str) else [float(word) for word in words]


def write_descriptor(path: Path, name: str, fields: dict[str, Field]) -> None:
    """Without a name, the entry is named after the file, as in OpenCV."""
    if not name:
        name = re.sub(r"[^\w-]", "_", path.stem, flags=re.ASCII)
        if not re.match(r"[a-zA-Z_]", path.stem):
            name = f"_{name}"
    if not re.fullmatch(r"[a-zA-Z_][\w-]*", name, re.ASCII):
        raise InputError(f"objname {name!r} must start with a letter, and hold no space or sign")
    if path.suffix.lower() == ".xml":
        lines = ['<?xml version="1.0"?>', "<opencv_storage>", f'<{name} type_id="{_KIND}">']
        lines += [f"  <{key}>{_as_text(value, ' ')}</{key}>" for key, value in fields.items()]
        lines += [f"</{name}>", "</opencv_storage>"]
    elif path.suffix.lower() in (".yml", ".yaml"):
        lines = ["%YAML:1.0", "---", f"{name}: !!{_KIND}"]
        for key, value in fields.items():
            text = f"[ {_as_text(value, ', ')} ]" if isinstance(value, tuple) else repr(value)
            lines.append(f"   {key}: {text}")
    else:
        raise InputError(f"the filename {path} must end in .xml, .yml or .yaml")
    with atomic_file(path) as file:
        file.write("\n".join([*lines, ""]).encode())


def _as_text(value: Field, separator: str) -> str:
    numbers = value if isinstance(value, tuple) else [value]
    lines = [separator.join(map(repr, some)) for some in batched(numbers, _NUMBERS_IN_A_LINE)]
    return f"{separator.strip()}\n       ".join(lines)
