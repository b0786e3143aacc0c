"""The usual training run in which labelling ends."""

import shlex
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hoglbp_torch.core.devices import Device
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.progress import log, warnings_heard
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.core.text import plain_text
from hoglbp_torch.data.layout import read_dataset
from hoglbp_torch.labelling.assistant import InterruptionError
from hoglbp_torch.labelling.store import Store
from hoglbp_torch.runs import folders
from hoglbp_torch.runs.tasks import read_config
from hoglbp_torch.runs.training import train


class FinalRun:
    """Trains on a thread. It starts afresh, because the assistant has seen every test photo.

    Attributes:
        state: its `task`, `done` and `total` so far. At the end, a `command` or an `error`.
    """

    def __init__(
        self, store: Store, device: Device, backend: Backend, afterwards: Callable[[], None]
    ) -> None:
        self.store, self.device, self.backend = store, device, backend
        self.state: dict[str, Any] = {"task": "Starting", "done": 0, "total": 0}
        self._afterwards, self._is_stopped = afterwards, False
        self._thread = threading.Thread(target=self._run, name="hoglbp-final-run")
        self._thread.start()

    @property
    def is_running(self) -> bool:
        return "task" in self.state

    def stop(self) -> None:
        self._is_stopped = True
        self._thread.join()

    def _progress(self, task: str, done: int, total: int, **figures: float) -> None:
        if self._is_stopped:
            raise InterruptionError
        self.state = {"task": task, "done": done, "total": total}

    def _run(self) -> None:
        outcome = {"error": "Training failed: the terminal has the details."}
        try:
            outcome = self._train()
        except InterruptionError:
            outcome = {"error": "Training was stopped."}
        except (InputError, OSError) as error:
            outcome = {"error": str(error)}
        finally:
            self._afterwards()
            self.state = outcome

    def _train(self) -> dict[str, Any]:
        root, config = self.store.root, self.store.config
        dataset = read_dataset(root, read_config(config).kind)
        runs = self.store.inside(root / folders.RUNS)
        folder = folders.fresh_folder(config, runs)
        try:
            with warnings_heard() as warnings:
                options: dict = {"device": self.device, "backend": self.backend}
                run = train(dataset, config, out=folder, progress=self._progress, **options)
        finally:
            folders.remove_if_empty(folder)
            folders.remove_if_empty(runs)
        command = shlex.join(["hoglbp", "predict", _shortest(folder), "PHOTOS"])
        log.info(f"To use it: {command}")
        return {"command": command, "report": plain_text(run.text), "warnings": warnings}


def _shortest(path: Path) -> str:
    is_below = path.is_relative_to(Path.cwd())
    return f"./{path.relative_to(Path.cwd())}" if is_below else str(path)
