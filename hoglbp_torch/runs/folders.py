"""Run folders: make one, claim it, and find it again."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from time import strftime

from hoglbp_torch.core.configs import as_toml
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.files import atomic_file
from hoglbp_torch.core.settings import Config
from hoglbp_torch.data.dataset import LISTING
from hoglbp_torch.data.paths import natural_order
from hoglbp_torch.task.protocol import PHOTOS

RUNS = Path("runs")
_LAST = RUNS / ".last-elsewhere"
MODEL_FILE, SAMPLE = "model.safetensors", "synthetic-sample"
_CONFIG, METRICS, PLOTS = "config.toml", "metrics.json", "plots"
_CONTENTS = (_CONFIG, LISTING, METRICS, PLOTS, MODEL_FILE, SAMPLE, PHOTOS, "events.out.tfevents.*")


def fresh_folder(name: str, runs: Path = RUNS) -> Path:
    """Make a folder in `runs/` that no other run has, even one started in the same second."""
    stem = f"{strftime('%Y%m%d-%H%M%S')}-{name}"
    runs.mkdir(exist_ok=True)
    for attempt in count(1):
        folder = runs / (stem if attempt == 1 else f"{stem}-{attempt}")
        with suppress(FileExistsError):
            folder.mkdir()
            break
    return folder


def require_free(folder: Path) -> None:
    if folder.is_file():
        raise InputError(f"--out {folder} is a file: name a folder")
    if taken := _contents(folder):
        raise InputError(f"{folder} already holds {taken[0].name}: choose another --out")


@contextmanager
def claimed(folder: Path, config: Config) -> Iterator[None]:
    """Take a folder for one run. If that ends without a model, remove what it wrote."""
    require_free(folder)
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    file = (folder / _CONFIG).open("xb")  # of two runs that race for it, only one gets it
    try:
        with file:
            file.write(as_toml(config))
        yield
    finally:
        clear_unfinished(folder)
        if is_new:
            remove_if_empty(folder)


def clear_unfinished(folder: Path) -> None:
    """Remove what a run without a model wrote, and nothing else."""
    if (folder / MODEL_FILE).exists():
        return
    has_experiments = any(folder.glob(f"*/{MODEL_FILE}"))
    for path in _contents(folder):
        if has_experiments and path.name == SAMPLE:
            continue  # the experiments that did finish were trained on it
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _contents(folder: Path) -> list[Path]:
    return [path for pattern in _CONTENTS for path in folder.glob(pattern)]


def experiments_in(folder: Path) -> list[Path]:
    """The run folders of a sweep, or none if this is not a sweep's folder."""
    if (folder / MODEL_FILE).exists():
        return []
    found = [file.parent for file in folder.glob(f"*/{MODEL_FILE}")]
    return sorted(found, key=lambda path: natural_order(path.name))


def remember(folder: Path) -> None:
    """Note a run that was saved elsewhere, so that an older one in `runs/` is not taken for it."""
    if RUNS.is_dir() and not folder.resolve().is_relative_to(RUNS.resolve()):
        with suppress(OSError), atomic_file(_LAST, durable=False) as file:
            file.write(os.fsencode(folder.absolute()))


def newest_run() -> Path:
    models = [*RUNS.glob(f"*/{MODEL_FILE}"), *RUNS.glob(f"*/*/{MODEL_FILE}")]
    if _LAST.is_file():
        elsewhere = Path(os.fsdecode(_LAST.read_bytes()), MODEL_FILE)
        if elsewhere.is_file():
            models.append(elsewhere)
    if not models:
        raise InputError(f"there is no finished run in {RUNS}/: train one, or name its folder")
    return max(models, key=lambda path: path.stat().st_mtime_ns).parent
