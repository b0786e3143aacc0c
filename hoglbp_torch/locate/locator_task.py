"""Train locators on folders of photos and masks, score them, and chart what they have learnt."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

import numpy as np
import torch
from msgspec.structs import asdict
from PIL import Image
from rich.console import RenderableType
from torch import Tensor, nn

from hoglbp_torch.core import boxes as box
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.progress import Progress, log
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.core.text import line
from hoglbp_torch.data.dataset import Dataset
from hoglbp_torch.data.fingerprints import as_fingerprints, fingerprint
from hoglbp_torch.data.groups import sample_groups
from hoglbp_torch.data.holding_out import split
from hoglbp_torch.data.inputs import as_image
from hoglbp_torch.data.masks import Masked
from hoglbp_torch.data.neighbours import warn_of_parted_frames
from hoglbp_torch.data.pixel_range import Scale
from hoglbp_torch.data.scaling import find_range
from hoglbp_torch.data.screening import read_test, without_seen
from hoglbp_torch.data.streams import read_ahead
from hoglbp_torch.features.colour import Lab, YCbCr
from hoglbp_torch.locate.colour_model import convert_colours
from hoglbp_torch.locate.located import Located
from hoglbp_torch.locate.locator import Locator
from hoglbp_torch.locate.locator_config import LocatorConfig
from hoglbp_torch.locate.locator_fitting import match_objects, read_checked
from hoglbp_torch.locate.mask_classes import as_boxed, with_one_class
from hoglbp_torch.locate.regions import true_objects
from hoglbp_torch.pictures import charts, drawing
from hoglbp_torch.task.protocol import OnPicture, Task, Trained
from hoglbp_torch.task.report import MISMEASURED, Judgement, Report, image_table
from hoglbp_torch.task.survey import BoxSurvey

_INKS = ("#c8322b", "#6b7280", "#d99a1c", "#2563c9", "#8b3fc7", "#1a7f4b")
_MAX_DRAWN = 24
_MAX_DEPTH_ERROR = 0.3  # as a share of the distance; a larger error is a mistake


class CheckedPhoto(Masked):
    """A test photo that has been checked. It keeps its true boxes, so scoring reads no mask."""

    true_boxes: list[list[float]] = []

    def as_listed(self) -> dict[str, Any]:
        row = super().as_listed()
        del row["true_boxes"]  # the mask may be redrawn before the next test
        return row


@dataclass
class LocatorTrainer:
    dataset: Dataset[Masked]
    configs: Sequence[LocatorConfig]
    device: torch.device
    backend: Backend

    def train(self, config: LocatorConfig, progress: Progress, on_picture: OnPicture) -> Trained:
        self.dataset = with_one_class(self.dataset, config.classes)  # once for a whole sweep
        dataset = split(self.dataset, config, lambda sample: bool(sample.distances))
        checked, records = [], []
        check = partial(check_photo, scale=find_range(dataset.train))
        for sample, image in read_ahead(check, dataset.test):  # so a bad file stops it early
            checked.append(sample)
            records.append(fingerprint(image))
        for note in dataset.notes:
            log.info(note)
        log.info(f"{len(dataset.train):,} training and {len(dataset.test):,} test photos.")

        model = Locator(config, self.backend).to(self.device)
        model.fit(
            dataset.train, progress=progress, groups=sample_groups(dataset.train, config.groups)
        )
        plots = {
            "colours-lab": _colour_chart(model, Lab(), "a", "b"),
            "colours-ycbcr": _colour_chart(model, YCbCr(), "Cb", "Cr"),
        }
        if model.ranker.camera:
            plots["depth"] = _depth_chart(model, model.ranker.camera)
        else:
            log.info("There is no distances.csv, so this model gives no depths.")

        assert model.seen is not None
        tested = as_fingerprints(records)
        warn_of_parted_frames(config, dataset.train, model.seen, checked, tested)
        dataset = without_seen(dataset.but(test=checked), tested, model.seen)
        dataset, results = TASK.test(model, dataset, None, progress)
        return Trained(model, dataset, results, plots=plots)


def _colour_chart(model: Locator, space: nn.Module, x_label: str, y_label: str) -> Image.Image:
    """Sampled training pixels by class, with each component's centre and two-sigma ellipse."""
    network = model.network
    outside = model.record.outside[:5250]
    likeliest = 1 + network.log_densities(outside)[1:].argmax(dim=0).cpu()
    classes = {"object": model.record.inside[:1750]}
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
            if shares.sum() > 3:  # fewer pixels give no ellipse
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


def check_photo(sample: Masked, scale: Scale) -> tuple[CheckedPhoto, Tensor]:
    """Read a test photo and its mask, and return the sample with its true boxes, and its image."""
    image, mask = read_checked(sample, sample, sample.distances, partial(as_image, scale=scale))
    boxes = true_objects(mask, len(sample.distances or [])).boxes.tolist()
    return CheckedPhoto(**asdict(sample) | {"true_boxes": boxes}), image


def test_set(
    model: Locator, dataset: Dataset[Masked], chosen: Sequence[str], threshold: float | None
) -> Dataset:
    """The data with one class as the object, once each test photo and mask has been checked."""
    dataset, _ = read_test(dataset, lambda sample: sample.read_mask().shape)  # classes need them
    dataset = with_one_class(dataset, chosen or model.config.classes)
    dataset, checked = read_test(dataset, lambda sample: check_photo(sample, model.pixel_range)[0])
    return dataset.but(test=checked)


def assess(
    model: Locator,
    dataset: Dataset[CheckedPhoto],
    results: Sequence[Located],
    threshold: float | None,
) -> Report:
    """A box is right at an IoU of 0.5. Depth error is over the objects that were found."""
    samples = dataset.test
    judgements, rows, right, errors = [], [], [], []
    objects = found = boxes = 0
    for sample, result in zip(samples, results, strict=True):
        judgement, depths = _judge(sample, result)
        compared = ", ".join(f"{estimate:.2f} for {true:g}" for true, estimate in depths)
        count = len(sample.true_boxes)
        hits, false = count - len(judgement.missed), judgement.states.count("false")
        judgements.append(judgement)
        rows.append({"found": f"{hits} of {count}", "false boxes": false, "depth": compared})
        right.append(judgement.is_right)
        errors += [abs(estimate - true) for true, estimate in depths]
        objects += count
        found += hits
        boxes += hits + false

    precision = found / boxes if boxes else 1.0
    recall = found / objects if objects else 1.0
    error = float(np.mean(errors)) if errors else None
    metrics = {"count": len(results), "precision": precision, "recall": recall, "depth_mae": error}
    listed = [[sample.file, *row.values()] for sample, row in zip(samples, rows, strict=True)]
    text: list[RenderableType] = [
        *image_table(["Photo", "Found", "False boxes", "Depth (m)"], listed, right),
        line(f"Recall: {recall:.1%} ({found:,} of {objects:,} objects)"),
        line(f"Precision: {precision:.1%} ({found:,} of {boxes:,} boxes)" if boxes else "No boxes"),
    ]
    if errors:
        text.append(line(f"Mean depth error: {error:.2f} m"))
    plots = partial(_draw_results, model, samples, results, right)
    return Report(metrics, samples, results, right, rows, text, plots, judgements)


def _judge(sample: CheckedPhoto, result: Located) -> tuple[Judgement, list[tuple[float, float]]]:
    """The judgement of a photo, and the true and the estimated depth of each object found."""
    truth = sample.true_boxes
    matches = match_objects(box.as_boxes(result["boxes"]), box.as_boxes(truth))
    name = str(result.classes[0])
    missed = [(corners, name) for row, corners in enumerate(truth) if row not in matches]
    judgement = Judgement.of_boxes(matches, missed)

    distances = sorted(sample.distances or [])  # nearest first, as the true boxes are
    summary, states = judgement.summary, list(judgement.states)
    depths, corrections = [], {}
    for row, (match, estimate) in enumerate(zip(matches, result["depths"].tolist(), strict=True)):
        if result.has_depths and 0 <= match < len(distances):
            true, error = distances[match], abs(estimate - distances[match])
            depths.append((true, estimate))
            summary += f"; {estimate:.1f} m for {true:g} m, {error:.1f} m off"
            if error > _MAX_DEPTH_ERROR * true:
                states[row], corrections[row] = MISMEASURED, f"{true:g} m"
    is_right = judgement.is_right and not corrections
    return Judgement(summary, is_right, states, missed, corrections), depths


def _draw_results(
    model: Locator, samples: Sequence[Masked], results: Sequence[Located], right: list[bool]
) -> dict[str, Image.Image]:
    cards = []
    for index in np.argsort(right, kind="stable")[:_MAX_DRAWN]:  # mistakes first
        picture = drawing.fitted(model.draw(samples[index], results[index], letters=35), 400)
        colour = drawing.RIGHT if right[index] else drawing.WRONG
        cards.append(drawing.captioned(picture, [samples[index].path.name], colour))
    return {"located": drawing.sheet(cards, columns=4)}


def _refuse_export(*_: object) -> NoReturn:
    raise InputError(
        "a locator cannot be exported, since ONNX has no operator for connected regions; "
        "hl.export(model.network, ...) writes its map of colours"
    )


TASK = Task(
    LocatorConfig,
    Locator,
    lambda *_: ("barrel", {}),  # one config suits all data
    LocatorTrainer,
    test_set,
    assess,
    survey=lambda dataset: BoxSurvey(as_boxed(dataset)),
    graph=_refuse_export,
)
