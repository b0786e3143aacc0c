"""Each command: call the library with the options, by name, and print what it gives."""

import json as json_format
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from typing import IO, TYPE_CHECKING, Any

import hoglbp_torch as hl
from hoglbp_torch.cli.console import is_worker, progress_display, say, show
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.text import listed_counts, printable

if TYPE_CHECKING:
    from hoglbp_torch.task.result import Result


def inspect(json: bool, **options: Any) -> None:
    with progress_display() as progress:
        outcome = hl.inspect(**options, progress=progress)
    if json:
        say(*outcome.dataset.notes)
        sys.stdout.writelines(f"{json_format.dumps(row)}\n" for row in outcome.rows)
    else:
        show(*outcome.text)


def train(**options: Any) -> None:
    with progress_display() as progress:
        outcome = hl.train(**options, progress=progress)
    show(*outcome.text)


def evaluate(json: bool, **options: Any) -> None:
    with progress_display() as progress:
        outcome = hl.evaluate(**options, progress=progress)
    if json:
        print(json_format.dumps(outcome.metrics))
    else:
        show(*outcome.text)


def predict(json: bool, **options: Any) -> int:
    from hoglbp_torch.task.result import Objects  # only now, since it imports torch

    done = failed = 0
    has_frames = False

    def pass_over(error: InputError) -> None:
        nonlocal failed
        failed += 1
        say(f"error: {error}")

    is_listed = json or not options["track"]  # tracking's answer is the count
    has_bar = not (is_listed and sys.stdout.isatty())
    with _output() as output, progress_display(has_bar) as progress:
        results = hl.predict_files(**options, on_error=pass_over, progress=progress)
        for source, own in groupby(results, lambda result: result.source):
            for result in own:
                if is_listed:
                    print(_as_line(result, json), file=output)
                done += 1
                has_frames |= result.frame is not None
            if isinstance(result, Objects) and result.tracked is not None:
                summary = f"{source}: counted {listed_counts(result.tracked)}"
                print(printable(summary), file=sys.stderr if json else output)
    if failed and done + failed > 1 and not has_frames:
        say(f"{failed:,} of {done + failed:,} images could not be used.")
    return int(failed > 0)


def _as_line(result: "Result", json: bool) -> str:
    if json:
        return json_format.dumps(result.origin | result.as_json())
    frame = "" if result.frame is None else f", frame {result.frame}"
    time = "" if result.time is None else f" at {result.time:.2f} s"
    return printable(f"{result.source}{frame}{time}: {result.as_text()}")


@contextmanager
def _output() -> Iterator[IO[str]]:
    """Under torchrun, print only at the end, so that a short list never looks whole."""
    if not is_worker():
        yield sys.stdout
        return
    with tempfile.TemporaryFile("w+", encoding="utf-8") as held:
        yield held
        held.seek(0)
        shutil.copyfileobj(held, sys.stdout)
        sys.stdout.flush()


def confirm(**options: Any) -> None:
    sys.stdout.writelines(f"{printable(file)}\n" for file in hl.confirm(**options))


def features(**options: Any) -> None:
    with progress_display() as progress:
        files = hl.write_features(**options, progress=progress)
    sys.stdout.writelines(f"{printable(file)}\n" for file in files)


def export(**options: Any) -> None:
    print(printable(hl.export(**options)))


def view(**options: Any) -> None:
    hl.view(**options, on_ready=partial(print, flush=True))


# Each takes the options of its command, and gives an exit status or None for 0.
COMMANDS: dict[str, Callable[..., int | None]] = {
    command.__name__: command
    for command in (inspect, train, evaluate, predict, confirm, features, export, view)
}
