"""The page, in headless Chromium: how soon it opens, and how soon a click shows its result."""

import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.timing import duration, hoglbp, once, print_table
from tests.browser import WINDOW, new_browser, served_by_a_process, visit

# For each model, its data set and the options that train it.
_RUNS = {
    "`human`": ("course", "--config", "human"),
    "`identity`": ("orl", "--config", "identity", "--test-share", 0.1),
    "`building`": ("buildings", "--config", "building", "--test-share", 0.5),
    "`auto`": ("signs",),
    "`barrel`": ("barrels",),
}
_CLICK = """async (index) => {
    const start = performance.now();
    await document.querySelectorAll("#gallery button")[index].onclick();
    await Promise.all([...document.querySelectorAll("#groups img")].map((image) => image.decode()));
    return (performance.now() - start) / 1000;
}"""


def run(data: Path) -> None:
    header = ["Model", "Gallery", "Opening", "A click, model included", "The slowest click"]
    print_table("The page", header, _rows(data))


def _rows(data: Path) -> Iterator[list]:
    for name, (folder, *options) in _RUNS.items():
        with tempfile.TemporaryDirectory() as out:
            hoglbp("train", "--data", data / folder, *options, "--out", out)
            yield [name, *_timings(out)]
    yield ["`pedestrian`", *_timings("pedestrian", "--data", data / "pedestrians")]


def _timings(*arguments: object) -> list[str]:
    with served_by_a_process(*arguments) as address, new_browser() as browser:
        page = browser.new_page(viewport=WINDOW)

        def open_page() -> None:
            visit(page, address)
            page.evaluate("Promise.all([...document.images].slice(0, 10).map((i) => i.decode()))")

        opening = statistics.median(once(open_page)[0] for _ in range(5))
        page.wait_for_load_state("networkidle")
        clicks = [page.evaluate(_CLICK, index) for index in range(10)]
        times = opening, statistics.median(clicks), max(clicks)
        return [page.inner_text("#count"), *map(duration, times)]
