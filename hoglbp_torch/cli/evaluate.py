"""`hoglbp evaluate`: score a model on labelled images."""

import json
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from hoglbp_torch.cli import runs
from hoglbp_torch.cli.console import progress_display, say, show
from hoglbp_torch.cli.jobs import Job, job_for
from hoglbp_torch.data.dataset import Dataset, file_digest
from hoglbp_torch.data.images import read_prepared
from hoglbp_torch.errors import InputError
from hoglbp_torch.models.base import Result
from hoglbp_torch.models.files import find_model, load
from hoglbp_torch.progress import counted
from hoglbp_torch.streams import batched, read_ahead


def run(options: Namespace) -> None:
    source = options.run or runs.newest_run()
    job = job_for(load(source, options.device, options.backend))
    dataset = find_test_data(job, source, options.data)
    say(f"Scoring {source} on {len(dataset.test):,} images in {dataset.root}.")
    if dataset.synthetic:
        say("These images are synthetic, so the figures say nothing about accuracy on photos.")
    with progress_display() as progress:
        results = list(counted(run_tests(job, dataset), len(dataset.test), "Testing", progress))
    report = job.assess(dataset, results)
    if options.json:
        print(json.dumps(report.figures | ({"synthetic": True} if dataset.synthetic else {})))
    else:
        show(*report.text)


def run_tests(job: Job, dataset: Dataset) -> Iterator[Result]:
    paths = map(dataset.path, dataset.test)
    images = read_ahead(lambda path: read_prepared(path, job.prepare), paths, job.batch)
    for some in batched(images, job.batch):
        yield from job.test(some)


def find_test_data(job: Job, source: str | Path, root: Path | None) -> Dataset:
    """The run's own test images or, under `root`, the test part or else all unseen images."""
    recorded = runs.read_dataset(find_model(source), job.sample)
    if root is None:
        if recorded is None or not recorded.test:
            raise InputError(f"{source} has no test images of its own: give --data DIR")
        if not Path(recorded.root).is_dir():
            raise InputError(f"the data is no longer at {recorded.root}: give --data DIR")
        return recorded

    dataset = job.read_data(root)
    say(*dataset.notes)
    if not dataset.test:
        seen = set(recorded.trained_on if recorded else [])
        unseen = [each for each in dataset.train if file_digest(dataset.path(each)) not in seen]
        if not unseen:
            say("The model was trained on all of these images, so its scores will flatter it.")
        elif len(unseen) < len(dataset.train):
            say(f"Left out {len(dataset.train) - len(unseen):,} images that the model trained on.")
        dataset.test = unseen or dataset.train
    return dataset
