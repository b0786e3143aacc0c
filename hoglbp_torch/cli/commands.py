"""Each command: call the library with the options, by name, and print what it gives."""

import json as json_format
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import groupby
from typing import IO, Any

import hoglbp_torch as hl
from hoglbp_torch.cli.console import is_worker, progress_display, say, show
from hoglbp_torch.cli.parser import TRACKER_OPTIONS
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.text import printable
from hoglbp_torch.data.sources import is_stream


def label(**options: Any) -> None:
    hl.label(**options, on_ready=partial(print, flush=True))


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


def predict(json: bool, track: bool, **options: Any) -> int:
    from hoglbp_torch.runs.result_lines import ResultLines  # only now, since it imports torch

    done = failed = 0
    has_frames = False

    def pass_over(error: InputError) -> None:
        nonlocal failed
        failed += 1
        say(f"error: {error}")

    limits = {name: options.pop(name) for name in TRACKER_OPTIONS if name in options}
    tracker = hl.Tracker(**limits) if limits else track
    is_quiet = tracker and not (json or "lines" in options or "zones" in options)
    has_bar = not sys.stdout.isatty() or (is_quiet and not any(map(is_stream, options["inputs"])))
    with _output() as output, progress_display(bool(has_bar)) as progress:
        results = hl.predict_files(**options, track=tracker, on_error=pass_over, progress=progress)
        with closing(results):
            for source, own in groupby(results, lambda result: result.source):
                lines = ResultLines(str(source), json)
                try:
                    for result in own:
                        has_frames |= result.frame is not None
                        for line in lines.of(result):
                            print(line, file=output, flush=has_frames)
                        done += 1
                finally:  # also after Ctrl-C
                    for line in lines.summary():
                        print(line, file=sys.stderr if json else output)
    if failed and done + failed > 1 and not has_frames:
        say(f"{failed:,} of {done + failed:,} images could not be used.")
    return int(failed > 0)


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
    for command in (label, inspect, train, evaluate, predict, confirm, features, export, view)
}
