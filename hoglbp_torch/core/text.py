"""Text for the terminal. A user's names are shown as they are, never as markup or control codes."""

import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text


def printable(text: object) -> str:
    text = str(text)
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def counted_noun(count: int, noun: str) -> str:
    """As in "1 image", "2 images" or "1,200 boxes"."""
    if count == 1:
        return f"1 {noun}"
    ending = "es" if noun.endswith(("s", "x")) else "s"
    return f"{count:,} {noun}{ending}"


def listed_counts(counts: Mapping[Any, int]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.items()) or "nothing"


def line(text: str) -> Text:
    return Text(printable(text))


def table(
    header: Sequence[str],
    rows: Iterable[Sequence[object]],
    labels: int = 1,
    footnote: str | None = None,
) -> Table:
    """The first `labels` columns are aligned left and the others, for numbers, right."""
    result = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    if footnote:
        result.caption, result.caption_justify = line(footnote), "left"
    for index, title in enumerate(header):
        side: Literal["left", "right"] = "left" if index < labels else "right"
        result.add_column(line(title), justify=side, overflow="fold")
    for row in rows:
        result.add_row(*(line(str(cell)) for cell in row))
    return result


def plain_text(pieces: Iterable[RenderableType]) -> str:
    file = io.StringIO()
    console = Console(file=file, width=1000, force_jupyter=False, color_system=None)
    for piece in pieces:
        console.print(piece)
    return file.getvalue().rstrip()


def count_notes(files: Mapping[str, Sequence[str]]) -> list[str]:
    """For each remark, a line that counts its cases and names the first few files."""
    notes = []
    for remark, cases in files.items():
        distinct = list(dict.fromkeys(cases))
        named = ", ".join(distinct[:5])
        if len(distinct) > 5:
            named += f" and {len(distinct) - 5:,} more"
        notes.append(f"{remark} ({len(cases):,}): {named}.")
    return notes
