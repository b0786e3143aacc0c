"""A detector's figures against pycocotools', on random boxes."""

import numpy as np
import pytest
import torch
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from hoglbp_torch import Dataset, Detections, Detector
from hoglbp_torch.data.dataset import Annotation, Boxed
from hoglbp_torch.detect.detector_scoring import assess

CLASSES = ["a", "b", "c", "untested"]


def random_case(rng, number):
    """An image's true boxes and a crowd, and boxes that are near them, far off, or mislabelled."""
    corners = rng.uniform(0, 400, (9, 2))
    boxes = np.hstack([corners, corners + rng.uniform(20, 90, (9, 2))])
    labels = rng.integers(3, size=9)
    picked = rng.integers(9, size=16)
    found = boxes[picked] + rng.normal(0, 1, (16, 4)) * rng.uniform(0, 5, (16, 1))
    found[:, 2:] = np.maximum(found[:, 2:], found[:, :2] + 1)
    named = np.where(rng.random(16) < 0.85, labels[picked], rng.integers(4, size=16))
    scores = np.sort(rng.random(16))[::-1].copy()
    result = Detections(
        boxes=torch.tensor(found), scores=torch.tensor(scores), labels=torch.tensor(named)
    )
    result.classes = CLASSES
    names = [CLASSES[label] for label in labels]
    annotations = [Annotation(names[row], boxes[row].tolist()) for row in range(6)]
    annotations.append(Annotation(names[6], boxes[6].tolist(), ignore=True, is_crowd=True))
    return Boxed(annotations, file=str(number)), result


def coco_scores(samples, results):
    def item(image, corners, name, **more):
        x1, y1, x2, y2 = corners
        size = {"bbox": [x1, y1, x2 - x1, y2 - y1], "area": (x2 - x1) * (y2 - y1)}
        return {"image_id": image, "category_id": CLASSES.index(name)} | size | more

    annotations, found = [], []
    for image, (sample, result) in enumerate(zip(samples, results, strict=True)):
        for each in sample.annotations:
            annotations.append(item(image, each.box, each.label, iscrowd=int(each.is_crowd)))
        rows = zip(result["boxes"].tolist(), result.names, result["scores"].tolist(), strict=True)
        found += [item(image, corners, name, score=score) for corners, name, score in rows]
    truth = COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": image} for image in range(len(samples))],
        "categories": [{"id": number} for number in range(len(CLASSES))],
        "annotations": [each | {"id": number} for number, each in enumerate(annotations, start=1)],
    }
    truth.createIndex()
    scorer = COCOeval(truth, truth.loadRes(found), "bbox")
    scorer.evaluate()
    scorer.accumulate()
    scorer.summarize()
    return scorer


@pytest.mark.parametrize("seed", range(4))
def test_precisions_and_counts_agree(seed):
    rng = np.random.default_rng(seed)
    samples, results = zip(*(random_case(rng, number) for number in range(60)), strict=True)
    model = Detector()
    model.classes = CLASSES
    metrics = assess(model, Dataset("", [], list(samples)), results, threshold=0.5).metrics
    scorer = coco_scores(samples, results)

    assert metrics["coco_average_precision"] == pytest.approx(scorer.stats[0], abs=1e-6)
    # At one IoU, COCO samples the curve whose whole area we take.
    assert metrics["average_precision"] == pytest.approx(scorer.stats[1], abs=0.01)
    each = scorer.eval["precision"][0, :, :3, 0, -1].mean(axis=0)
    assert list(metrics["classes"].values())[:3] == pytest.approx(each, abs=0.01)
    assert metrics["classes"]["untested"] is None

    for number, name in enumerate(CLASSES[:3]):
        true = found = right = 0
        for image in scorer.evalImgs:
            if image and image["category_id"] == number and image["aRng"] == [0, 1e10]:
                counts = (np.array(image["dtScores"]) >= 0.5) & ~image["dtIgnore"][0].astype(bool)
                true += (image["gtIgnore"] == 0).sum()
                found += counts.sum()
                right += (image["dtMatches"][0][counts] > 0).sum()
        wanted = {"true": true, "found": found, "right": pytest.approx(right, abs=1)}
        assert metrics["counts"][name] == wanted
