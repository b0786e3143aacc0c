"""`hoglbp predict`: one line of results for each image."""

import json
import shutil
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from torch import Tensor

from hoglbp_torch.cli.console import progress_display, say
from hoglbp_torch.cli.inputs import Gallery, list_inputs
from hoglbp_torch.cli.jobs import open_job
from hoglbp_torch.cli.workers import Team, join_team
from hoglbp_torch.data.images import read_image, read_prepared
from hoglbp_torch.errors import InputError
from hoglbp_torch.report.tables import printable
from hoglbp_torch.streams import read_ahead


def run(options: Namespace) -> int:
    files = list_inputs(options.inputs)
    with join_team(files) as team, _output(team) as output:
        options.device = team.device(options.device)
        job = open_job(options.model, options)
        gallery = Gallery(options.draw, files) if options.draw else None
        if gallery and team.leads and (missing := job.missing_data()):
            say(missing)

        def read(batch: range) -> dict[int, Tensor]:
            images = {}
            for index in batch:
                try:
                    images[index] = read_prepared(files[index], job.prepare)
                except InputError as error:
                    say(f"error: {error}")
            return images

        def answer(images: dict[int, Tensor]) -> list[str]:
            lines, results = [], job.model(images.values(), threshold=options.threshold)
            for index, result in zip(images, results, strict=True):
                if options.json:
                    lines.append(json.dumps({"image": files[index], **job.as_json(result)}))
                else:
                    lines.append(printable(f"{files[index]}: {job.as_text(result)}"))
                if gallery:
                    gallery.save(index, job.draw(read_image(files[index]), result))
            return lines

        done, batches = 0, read_ahead(read, team.share(len(files), job.batch))
        with progress_display(bar=team.leads and not sys.stdout.isatty()) as progress:
            for lines in team.collect(map(answer, batches), len(files), job.batch):
                output.writelines(f"{line}\n" for line in lines)
                done += len(lines)
                progress("Predicting", done, len(files))
    failed = len(files) - done if team.leads else 0
    if failed and len(files) > 1:
        say(f"{failed:,} of {len(files):,} images could not be used.")
    return int(failed > 0)


@contextmanager
def _output(team: Team) -> Iterator[IO[str]]:
    """A team prints only when all its workers have finished, so a short list never looks whole."""
    if team.size == 1:
        yield sys.stdout
        return
    with tempfile.TemporaryFile("w+", encoding="utf-8") as held:
        yield held
        held.seek(0)
        shutil.copyfileobj(held, sys.stdout)
        sys.stdout.flush()
