"""`hoglbp evaluate`: score a model on labelled images."""

import json
from argparse import Namespace
from pathlib import Path

from hoglbp_torch.cli import runs
from hoglbp_torch.cli.console import progress_display, say, show
from hoglbp_torch.cli.inputs import Gallery
from hoglbp_torch.cli.jobs import Job, open_job
from hoglbp_torch.data.dataset import Dataset, file_digest
from hoglbp_torch.errors import InputError
from hoglbp_torch.progress import counted


def run(options: Namespace) -> None:
    source = options.run or runs.newest_run()
    job = open_job(source, options)
    dataset = find_test_data(job, source, options.data, options.label or "")
    say(f"Scoring {source} on {len(dataset.test):,} images in {dataset.root}.")
    if dataset.synthetic:
        say("These images are synthetic, so the figures say nothing about accuracy on photos.")
    with progress_display() as progress:
        results = list(counted(job.test(dataset), len(dataset.test), "Testing", progress))
    report = job.assess(dataset, results)
    if options.draw:
        pictures = report.pictures()
        files = [str(dataset.path(sample)) for sample in dataset.test + dataset.train]
        gallery = Gallery(options.draw, files, list(pictures))
        for index, picture in enumerate(pictures.values()):
            gallery.save(index, picture)
    if options.json:
        print(json.dumps(report.figures | ({"synthetic": True} if dataset.synthetic else {})))
    else:
        show(*report.text)


def find_test_data(job: Job, source: str | Path, root: Path | None, label: str = "") -> Dataset:
    """The run's own test images or, under `root`, the test part or else all unseen images."""
    recorded = job.recorded
    if root is None:
        if recorded is None or not recorded.test:
            raise InputError(f"{source} has no test images of its own: give --data DIR")
        if not Path(recorded.root).is_dir():
            raise InputError(f"the data is no longer at {recorded.root}: give --data DIR")
        return recorded

    dataset = job.read_data(root, label)
    say(*dataset.notes)
    if recorded and not Path(recorded.root).is_dir():  # so that matches are found where it now is
        recorded.root = dataset.root
    if not dataset.test:
        seen = set(recorded.trained_on if recorded else [])
        unseen = [each for each in dataset.train if file_digest(dataset.path(each)) not in seen]
        if not unseen:
            say("The model was trained on all of these images, so its scores will flatter it.")
        elif len(unseen) < len(dataset.train):
            say(f"Left out {len(dataset.train) - len(unseen):,} images that the model trained on.")
        dataset.test = unseen or dataset.train
    return dataset
