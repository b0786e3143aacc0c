"""Read a text file, and write any file whole or not at all."""

import io
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


def read_text(path: str | Path) -> str:
    """Read UTF-8, or text as Windows editors and spreadsheets save it."""
    from ftfy import guess_bytes  # slow to import, and most commands read no text

    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        text, _ = guess_bytes(file.read())
    return io.StringIO(text.removeprefix("\ufeff"), newline=None).read()


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """A place to write, which becomes `path` only when the block ends without an error."""
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder: name a file")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        yield partial
        partial.replace(path)
    except OSError as error:
        if error.filename in (None, str(partial)):
            error.filename = path  # the user has never heard of the partial file
        raise
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def atomic_file(path: Path, durable: bool = True) -> Iterator[BinaryIO]:
    """An open `atomic_path`. Unless it is `durable`, a power cut could still lose it."""
    with atomic_path(path) as partial, partial.open("wb") as file:
        yield file
        if durable:
            file.flush()
            os.fsync(file.fileno())
