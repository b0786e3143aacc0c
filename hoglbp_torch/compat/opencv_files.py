"""A `HOGDescriptor`'s XML and YAML files."""

import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.files import atomic_file, read_text

_KIND = "opencv-object-detector-hog"


def read_descriptor(path: Path, name: str) -> dict[str, list[float]] | None:
    """The numbers under each key of the entry of this name, or of the first."""
    import yaml

    text = read_text(path).lstrip()
    try:
        if text.startswith("<"):
            entries: Any = {
                entry.tag: {field.tag: "".join(field.itertext()).split() for field in entry}
                for entry in ElementTree.fromstring(text)
            }
        else:  # OpenCV's first line is not valid YAML
            entries = yaml.load(re.sub(r"\A%YAML.*", "", text), yaml.BaseLoader)
        entry = entries.get(name) if name else next(iter(entries.values()), None)
        if not isinstance(entry, dict) or "winSize" not in entry:
            return None
        listed = {key: [each] if isinstance(each, str) else each for key, each in entry.items()}
        return {key: [*map(float, words)] for key, words in listed.items()}
    except (ElementTree.ParseError, yaml.YAMLError, ValueError, AttributeError, TypeError) as error:
        reason = " ".join(str(error).split())
        raise InputError(f"{path} is not a HOGDescriptor's XML or YAML: {reason}") from None


def write_descriptor(path: Path, name: str, fields: dict[str, Any]) -> None:
    name = name or re.sub(
        r"[^\w-]", "_", re.sub(r"^(?![a-z_])", "_", path.stem, flags=re.I), flags=re.A
    )
    if not re.fullmatch(r"[a-zA-Z_][\w-]*", name, re.ASCII):
        raise InputError(f"objname {name!r} must start with a letter, and hold no space or sign")
    if path.suffix.lower() == ".xml":
        lines = ['<?xml version="1.0"?>', "<opencv_storage>", f'<{name} type_id="{_KIND}">']
        lines += [f"  <{key}>{_words(value, ' ')}</{key}>" for key, value in fields.items()]
        lines += [f"</{name}>", "</opencv_storage>"]
    elif path.suffix.lower() in (".yml", ".yaml"):
        lines = ["%YAML:1.0", "---", f"{name}: !!{_KIND}"]
        for key, value in fields.items():
            words = _words(value, ", ")
            lines.append(f"   {key}: {f'[ {words} ]' if isinstance(value, tuple) else words}")
    else:
        raise InputError(f"the filename {path} must end in .xml, .yml or .yaml")
    with atomic_file(path) as file:
        file.write("\n".join([*lines, ""]).encode())


def _words(value: Any, separator: str) -> str:
    """A few to a line, since OpenCV limits a line's length."""
    words = [repr(each) for each in (value if isinstance(value, tuple) else [value])]
    rows = (separator.join(words[start : start + 4]) for start in range(0, len(words), 4))
    return f"{separator.strip()}\n       ".join(rows)
