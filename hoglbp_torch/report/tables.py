"""Text for the terminal. A user's names are shown as they are, never as markup or control codes."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.table import Table
from rich.text import Text


def printable(text: object) -> str:
    text = str(text)
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def line(text: str) -> Text:
    return Text(printable(text))


def table(header: Sequence[str], rows: Iterable[Sequence[object]], labels: int = 1) -> Table:
    """The first `labels` columns are aligned left and the others, for numbers, right."""
    result = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, title in enumerate(header):
        result.add_column(
            line(title), justify="left" if index < labels else "right", overflow="fold"
        )
    for row in rows:
        result.add_row(*(line(str(cell)) for cell in row))
    return result


def figure_text(name: str, value: float | None) -> str:
    if value is None:
        return "-"
    if isinstance(value, int):
        return f"{value:,}"
    return (
        f"{value:.4f}" if name.endswith(("error", "mae", "average_precision")) else f"{value:.1%}"
    )
