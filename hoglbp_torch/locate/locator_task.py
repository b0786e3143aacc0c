"""From photos and masks in folders to trained locators."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from hoglbp_torch.core.progress import Progress, log
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.data.dataset import Dataset
from hoglbp_torch.data.masks import Masked
from hoglbp_torch.locate.locator import Locator
from hoglbp_torch.locate.locator_config import LocatorConfig
from hoglbp_torch.locate.locator_scoring import assess, checked, test_set
from hoglbp_torch.locate.meaning import with_one_class
from hoglbp_torch.task.protocol import OnPicture, Task, Trained


@dataclass
class LocatorTrainer:
    dataset: Dataset[Masked]
    configs: Sequence[LocatorConfig]
    device: torch.device
    backend: Backend
    progress: Progress

    def train(self, config: LocatorConfig, progress: Progress, on_picture: OnPicture) -> Trained:
        from hoglbp_torch.locate import locator_charts as charts

        dataset = with_one_class(self.dataset, config.classes)
        dataset = checked(dataset.split(config, lambda sample: bool(sample.distances)))
        counts = f"{len(dataset.train):,} training and {len(dataset.test):,} test photos."
        for line in *dataset.notes, counts:
            log.info(line)

        model = Locator(config, self.backend).to(self.device).fit(dataset.train, progress=progress)
        plots = charts.class_charts(model)
        if model.ranker.camera:
            plots["depth"] = charts.depth_chart(model)
        else:
            log.info("There is no distances.csv, so this model gives no depths.")
        return Trained(model, dataset, plots=plots)


TASK = Task(LocatorConfig, Locator, LocatorTrainer, test_set, assess)
