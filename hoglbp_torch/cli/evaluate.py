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
from hoglbp_torch.report.tables import counted_noun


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
    seen, offered = set(recorded.trained_on if recorded else []), dataset.test or dataset.train
    unseen = [each for each in offered if not seen or file_digest(dataset.path(each)) not in seen]
    known = counted_noun(len(offered) - len(unseen), "image")
    if len(unseen) < len(offered) and (dataset.test or not unseen):
        say(f"The model was trained on {known} of these, so its scores will flatter it.")
    elif len(unseen) < len(offered):
        say(f"Left out {known} that the model was trained on.")
    dataset.test = dataset.test or unseen or offered
    return dataset
