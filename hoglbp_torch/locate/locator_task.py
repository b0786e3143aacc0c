"""Train locators on folders of photos and masks, and chart what they have learnt."""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from torch import nn

from hoglbp_torch.core.progress import Progress, log
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.data.dataset import Dataset
from hoglbp_torch.data.fingerprints import as_fingerprints, fingerprint, originals
from hoglbp_torch.data.masks import Masked
from hoglbp_torch.data.streams import read_ahead
from hoglbp_torch.features.colour import Lab, YCbCr
from hoglbp_torch.locate.colour_model import convert_colours
from hoglbp_torch.locate.locator import Locator
from hoglbp_torch.locate.locator_config import LocatorConfig
from hoglbp_torch.locate.locator_scoring import assess, check_photo, test_set
from hoglbp_torch.locate.mask_classes import with_one_class
from hoglbp_torch.pictures import charts, drawing
from hoglbp_torch.task.protocol import OnPicture, Task, Trained

_INKS = ("#c8322b", "#6b7280", "#d99a1c", "#2563c9", "#8b3fc7", "#1a7f4b")
_OBJECT_DOTS, _BACKGROUND_DOTS = 1750, 5250
_MIN_ELLIPSE_DOTS = 3


class LocatorTrainer:
    def __init__(
        self,
        dataset: Dataset[Masked],
        configs: Sequence[LocatorConfig],
        device: torch.device,
        backend: Backend,
    ) -> None:
        self.dataset = with_one_class(dataset, configs[0].classes)
        self.device = device
        self.backend = backend

    def train(self, config: LocatorConfig, progress: Progress, on_picture: OnPicture) -> Trained:
        dataset = self.dataset.split(config, lambda sample: bool(sample.distances))
        checked, records = [], []
        for sample, image in read_ahead(check_photo, dataset.test):  # so a bad file stops it early
            checked.append(sample)
            records.append(fingerprint(image))
        for note in dataset.notes:
            log.info(note)
        log.info(f"{len(dataset.train):,} training and {len(dataset.test):,} test photos.")

        model = Locator(config, self.backend).to(self.device).fit(dataset.train, progress=progress)
        plots = {
            "colours-lab": _colour_chart(model, Lab(), "a", "b"),
            "colours-ycbcr": _colour_chart(model, YCbCr(), "Cb", "Cr"),
        }
        if model.ranker.camera:
            plots["depth"] = _depth_chart(model, model.ranker.camera)
        else:
            log.info("There is no distances.csv, so this model gives no depths.")

        assert model.seen is not None
        is_copy = originals(as_fingerprints(records), model.seen) >= 0
        dataset = dataset.but(test=checked).without_copies(is_copy.tolist())
        return Trained(model, dataset, TASK.test(model, dataset, None, progress), plots=plots)


def _colour_chart(model: Locator, space: nn.Module, x_label: str, y_label: str) -> Image.Image:
    """Sampled training pixels by class, with each component's centre and two-sigma ellipse."""
    network = model.network
    outside = model.record.outside[:_BACKGROUND_DOTS]
    likeliest = 1 + network.log_densities(outside)[1:].argmax(dim=0).cpu()
    classes = {"object": model.record.inside[:_OBJECT_DOTS]}
    for number in range(1, len(network.mixtures)):
        is_lookalike = number > network.settings.backgrounds
        name = "background nearest the object" if is_lookalike else f"background {number}"
        classes[name] = outside[likeliest == number]

    axes = charts.new_chart(x_label, y_label, "Colour classes", size=(6.5, 5.5))
    for number, (name, colours) in enumerate(classes.items()):
        if not len(colours):
            continue
        ink = _INKS[number % len(_INKS)]
        points = convert_colours(space, colours)[:, 1:]
        x, y = points.T
        axes.scatter(x, y, s=4, color=ink, alpha=0.3, linewidths=0, label=name)
        # The mixtures live in Lab, so each component is drawn from the pixels that it explains.
        for shares in network.mixture(number).shares(network.to_lab(colours)).cpu().float():
            if shares.sum() > _MIN_ELLIPSE_DOTS:
                covariance = torch.cov(points.T, aweights=shares, correction=0)
                charts.add_ellipse(axes, shares @ points / shares.sum(), covariance, ink)
    for handle in axes.legend(markerscale=3, frameon=False).legend_handles:
        assert handle
        handle.set_alpha(1)
    return charts.rendered(axes)


def _depth_chart(model: Locator, camera: float) -> Image.Image:
    sizes = model.record.sizes
    title = f"depth = {camera:.3f} / size"
    axes = charts.new_chart("size, as a share of the photo's longer side", "depth (m)", title)
    curve = np.geomspace(0.9 * sizes.min(), 1.1 * sizes.max())
    axes.plot(curve, camera / curve, color=drawing.ACCENT)
    axes.scatter(sizes, model.record.depths, color=drawing.INK, s=16, zorder=3)
    return charts.rendered(axes)


def _choose_config(dataset: Dataset[Masked], asked: object) -> tuple[str, dict]:
    return "barrel", {}


TASK = Task(LocatorConfig, Locator, _choose_config, LocatorTrainer, test_set, assess)
