"""Inputs that are not files: standard input, named pipes, URLs and cameras.

These are all called streams here. A stream can be read only once, and may never end.
"""

import os
import re
import stat
from contextlib import suppress
from pathlib import Path

STANDARD_INPUT = "-", "/dev/stdin"

_URL = re.compile(r"([a-z][a-z0-9+]+)://?", re.IGNORECASE)  # a Path has lost one of the slashes
_CAMERA = re.compile(r"(?:camera:|/dev/video)([0-9]+)")
# A password may hold any character, so it runs to the last @.
_LOGIN = re.compile(r"(://?[^:/]*:).*(?=@)", re.DOTALL)
_SECRET_FIELD = re.compile(
    r"((?:[a-z]*(?:pass|pwd|secret|token|key|auth|sig|credential)[a-z0-9]*|\bpw?)=)[^&]*",
    re.IGNORECASE,
)


def url_parts(source: str) -> tuple[str, str] | None:
    """A URL's scheme, and all that follows its slashes."""
    match = _URL.match(source)
    return (match[1].lower(), source[match.end() :]) if match else None


def camera_number(source: str) -> int | None:
    match = _CAMERA.fullmatch(source)
    return int(match[1]) if match else None


def is_pipe(source: str) -> bool:
    if source in STANDARD_INPUT:
        return True
    with suppress(OSError, ValueError):
        return stat.S_ISFIFO(os.stat(source).st_mode)  # noqa: PTH116  (every image is asked)
    return False


def may_be_live(source: str) -> bool:
    """Whether it is a camera or a URL. Only a URL's server can tell if that is a recording."""
    return url_parts(source) is not None or camera_number(source) is not None


def is_stream(source: str | os.PathLike[str]) -> bool:
    source = os.fspath(source)
    return may_be_live(source) or is_pipe(source)


def without_secrets(source: str) -> str:
    """An input as it is printed and saved: a URL has `***` for its password, keys and tokens."""
    if not _URL.search(source):
        return source
    return _SECRET_FIELD.sub(r"\1***", _LOGIN.sub(r"\1***", source))


def message_without_secrets(message: str) -> str:
    """For a message that may quote a URL which was given in the wrong place."""
    return " ".join(map(without_secrets, message.split(" ")))


def stem_of_input(source: str) -> str:
    """What the files that are made from an input are called."""
    if source in STANDARD_INPUT:
        return "stdin"
    if not may_be_live(source):
        return Path(source).stem
    _, address = url_parts(without_secrets(source)) or ("", source)
    address = address.rpartition("@")[2].partition("?")[0]
    return "-".join(re.findall(r"[A-Za-z0-9]+", address))[:100] or "stream"
