"""`hoglbp label`, with a simulated user who knows the true boxes and uses the page's own requests.

python -m benchmarks.labelling DATA [user] [large] [going-on] [order]
"""

import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any
from unittest import mock
from urllib.request import Request, urlopen

import msgspec
from PIL import Image

import hoglbp_torch as hl
from benchmarks.timing import duration, once, print_table
from hoglbp_torch.data.dataset import Boxed
from hoglbp_torch.data.editing.shapes import Labels, Shape, count_corrections
from hoglbp_torch.labelling.box_teacher import BoxTeacher
from hoglbp_torch.labelling.session import Session

GOOD_ENOUGH = 0.7  # the IoU at which the user leaves a box where it is
# The user is far quicker than a person, who would give the model more time to learn.
SECONDS_A_PHOTO, SECONDS_A_CORRECTION = 1.0, 0.5
LARGE_SIZE = 4000, 3000

Truth = dict[str, list[Shape]]


class Page:
    """Makes the requests that the page's scripts make."""

    def __init__(self, address: str) -> None:
        self.home, self.key = address.split("?")

    def fetch(self, path: str, query: str = "", body: object = None) -> bytes:
        url, headers = f"{self.home}{path}?{self.key}&{query}", {"Content-Type": "application/json"}
        data = None if body is None else msgspec.json.encode(body)
        with urlopen(Request(url, data, headers, method="PUT" if data else "GET")) as response:
            return response.read()

    def get(self, path: str, query: str = "") -> Any:
        return json.loads(self.fetch(path, query))

    def next_photo(self) -> tuple[int, str, Labels]:
        number = self.get("next")["number"]
        photo = self.get(f"photos/{number}")
        self.fetch(f"pictures/{number}")
        return number, photo["name"], msgspec.convert(photo["labels"], Labels)

    def finish(self, name: str, shapes: list[Shape], offered: list[Shape] | None) -> None:
        labels = Labels(shapes, offered=offered, is_done=True)
        self.fetch("labels", body={"photo": name, "base": [], "labels": labels})

    def linger(self, number: int, seconds: float) -> None:
        """An open page asks for the status twice a second."""
        end = time.perf_counter() + seconds
        while (left := end - time.perf_counter()) > 0:
            self.get("status", f"photo={number}")
            time.sleep(min(left, 0.5))

    def wait_until(self, condition: Callable[[dict], bool]) -> None:
        while not condition(self.get("status")):
            time.sleep(0.1)


@contextmanager
def served(folder: Path) -> Iterator[Page]:
    command = [sys.executable, "-m", "hoglbp_torch", "label", str(folder), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Page(process.stdout.readline().strip())
        finally:
            process.terminate()


def training_part(data: Path, name: str) -> list[Boxed]:
    return [each for each in hl.read_dataset(data / name).train if each.part == "train"]


def shapes_of(sample: Boxed, zoom: tuple[float, float] = (1, 1)) -> list[Shape]:
    boxes = [
        (x1 * zoom[0], y1 * zoom[1], x2 * zoom[0], y2 * zoom[1]) for x1, y1, x2, y2 in sample.boxes
    ]
    shapes = dict.fromkeys(map(Shape, sample.labels, boxes))
    return [each for each in shapes if each.box[2] - each.box[0] > 2]


@contextmanager
def unlabelled(samples: list[Boxed]) -> Iterator[tuple[Path, Truth]]:
    with tempfile.TemporaryDirectory() as folder:
        for sample in samples:
            shutil.copyfile(sample.path, Path(folder, sample.path.name))
        yield Path(folder), {sample.path.name: shapes_of(sample) for sample in samples}


def corrected(proposals: list[Shape], truth: list[Shape]) -> list[Shape]:
    """The proposals that are good enough stay as they are, and the model learns from those."""

    def good(proposal: Shape, true: Shape) -> bool:
        return proposal.label == true.label and proposal.overlap(true) >= GOOD_ENOUGH

    kept = [next((each for each in proposals if good(each, true)), true) for true in truth]
    return list(dict.fromkeys(kept))


def user_rows(data: Path) -> Iterator[list]:
    with unlabelled(training_part(data, "chess")) as (folder, truth), served(folder) as page:
        corrections, loosely = [], 0
        for _ in truth:
            number, name, labels = page.next_photo()
            corrections.append(count_corrections(labels.proposals, truth[name], GOOD_ENOUGH))
            loosely += count_corrections(labels.proposals, truth[name], 0.5)
            page.linger(number, SECONDS_A_PHOTO + SECONDS_A_CORRECTION * corrections[-1])
            page.finish(name, corrected(labels.proposals, truth[name]), labels.offered)
    boxes = sum(map(len, truth.values()))
    yield [
        f"Corrections for {len(truth)} photos with {boxes:,} boxes",
        f"{sum(corrections)} ({sum(corrections) / boxes:.1%})",
    ]
    yield ["The same, if an IoU of 0.5 is good enough", f"{loosely} ({loosely / boxes:.1%})"]
    yield ["Of those at 0.7, in the first 20 photos", sum(corrections[:20])]


def large_rows(data: Path) -> Iterator[list]:
    """Forty enlarged photos of chess, under 10,000 names."""
    samples = [each for each in training_part(data, "chess") if each.boxes][:40]
    with tempfile.TemporaryDirectory() as scratch:
        folder, truth = Path(scratch), {}
        for number in range(10_000):
            sample, name = samples[number % len(samples)], f"{number}.jpg"
            if number < len(samples):
                with Image.open(sample.path) as photo:
                    zoom = LARGE_SIZE[0] / photo.width, LARGE_SIZE[1] / photo.height
                    photo.resize(LARGE_SIZE).save(folder / name, quality=95)
            else:
                os.link(folder / f"{number % len(samples)}.jpg", folder / name)
            truth[name] = shapes_of(sample, zoom)

        with served(folder) as page:
            number, name, _ = page.next_photo()
            page.linger(number, 5)
            page.finish(name, truth[name], None)
            first, _ = once(partial(page.wait_until, lambda status: status["has_model"]))
            waits, lessons = [], []
            for turn in range(24):
                elapsed, (number, name, labels) = once(page.next_photo)
                if page.get("status")["activity"] == "learning":
                    waits.append(elapsed)
                page.linger(number, SECONDS_A_PHOTO)
                page.finish(name, truth[name], labels.offered)
                if turn % 6 == 5:
                    has_learnt = partial(page.wait_until, lambda status: not status["unlearnt"])
                    lessons.append(once(has_learnt)[0])
    yield ["From the first photo's boxes to the first proposals", duration(first)]
    yield ["From a correction to a model that has learnt it; at worst", _middle_and_worst(lessons)]
    yield ["The next photo with its proposals, during a lesson; at worst", _middle_and_worst(waits)]


def _middle_and_worst(times: list[float]) -> str:
    return f"{duration(statistics.median(times))}; {duration(max(times))}"


def going_on_rows(data: Path) -> Iterator[list]:
    chess, photos = hl.read_dataset(data / "chess"), training_part(data, "chess")
    first = hl.Detector().fit(photos[:10])
    for title, start in ("afresh", None), ("`--from` the model of the first ten", first):
        elapsed, model = once(partial(hl.Detector().fit, photos[:20], start=start))
        precision = hl.evaluate(model, chess).metrics["average_precision"]
        yield [title, f"{precision:.3f}", duration(elapsed)]


def order_rows(data: Path, photos: int = 16, at_a_time: int = 4) -> Iterator[list]:
    """Label some photos in either order, and count the corrections that the others would need."""
    for name, seed, order in product(("chess", "blood"), (0, 1), ("offered", "random")):
        samples = training_part(data, name)
        random.Random(seed).shuffle(samples)
        with (
            mock.patch.object(BoxTeacher, "needs_practice", return_value=False),  # equal training
            unlabelled(samples[:140]) as (folder, truth),
            closing(Session(folder)) as session,
        ):
            spent = 0
            for turn in range(0, photos, at_a_time):
                with session.lock:
                    session.lock.wait_for(lambda: session.assistant.is_resting)
                    for photo in list(truth)[turn : turn + at_a_time]:
                        if order == "offered":
                            photo = session.next_photo()
                        spent += count_corrections(
                            session.open(photo).proposals, truth[photo], GOOD_ENOUGH
                        )
                        session.save(photo, [], Labels(truth[photo], is_done=True))
            with session.lock:
                session.lock.wait_for(lambda: session.assistant.is_resting)
            guess = partial(session.assistant.teacher.guess, session.assistant.proposer)
            left = sum(
                count_corrections(guess(each.path).shapes, shapes_of(each), GOOD_ENOUGH)
                for each in samples[140:]
            )
        yield [f"`{name}`", seed, order, spent, left]


TABLES = {
    "user": ("A simulated user", ["Measure", "Result"], user_rows),
    "large": ("10,000 photos of 12 megapixels", ["Measure", "Result"], large_rows),
    "going-on": ("Twenty photos of chess", ["Training", "Mean AP", "`fit`"], going_on_rows),
    "order": ("The order", ["Data", "Seed", "Order", "Corrections", "For others"], order_rows),
}


def run(data: Path, names: list[str] | None = None) -> None:
    for title, header, rows in map(TABLES.get, names or TABLES):
        print_table(title, header, rows(data))


if __name__ == "__main__":
    run(Path(sys.argv[1]), sys.argv[2:])
