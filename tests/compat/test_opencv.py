"""Against OpenCV itself, over random settings and sizes."""

import cv2
import numpy as np
import pytest
import torch
from skimage import data as samples
from sklearn.svm import LinearSVC

import hoglbp_torch as hl
from hoglbp_torch.compat import HOGDescriptor
from hoglbp_torch.core.boxes import iou
from tests.helpers import patchwork

ATTRIBUTES = [
    *("winSize", "blockSize", "blockStride", "cellSize", "nbins", "derivAperture"),
    *("histogramNormType", "L2HysThreshold", "gammaCorrection", "nlevels", "signedGradient"),
]


def random_pair(rng, seed):
    """Each setting that needs its own kernel has only a few values, to keep compiling short."""
    cell = rng.integers(3, 9, 2)
    block = cell * [2, 3 if seed % 3 == 2 else 2]
    stride = cell * rng.integers(1, 3, 2) if seed % 2 else rng.integers(2, 9, 2)
    window = block + stride * rng.integers(0, 4, 2)
    settings = {
        "nbins": 9,
        "derivAperture": 1,
        "winSigma": rng.choice([-1, 2.5, 8]),
        "histogramNormType": 0,
        "L2HysThreshold": 0.2,  # OpenCV keeps the first that a process uses
        "gammaCorrection": seed % 3 == 0,
        "nlevels": 64,
        "signedGradient": seed % 3 == 1,
    }
    sizes = [tuple(size.tolist()) for size in (window, block, stride, cell)]
    arguments = [*sizes, *settings.values()]
    return HOGDescriptor(*arguments), cv2.HOGDescriptor(*arguments)


@pytest.mark.parametrize("seed", range(24))
def test_compute_and_detect(seed):
    rng = np.random.default_rng(seed)
    ours, theirs = random_pair(rng, seed)
    image = patchwork(rng, *rng.integers(80, 110, 2), 3 if seed % 4 else None)
    stride, padding = (tuple(rng.integers(low, 12, 2).tolist()) for low in (2, 0))
    corners = [tuple(each) for each in rng.integers(-14, 70, (9, 2)).tolist()]
    for options in (), (stride,), (stride, padding), (stride, padding, corners):
        wanted = theirs.compute(image, *options)
        np.testing.assert_allclose(ours.compute(image, *options), wanted, atol=0.01, strict=True)

    template = rng.normal(0, 0.1, theirs.getDescriptorSize() + seed % 2).astype(np.float32)
    for each in ours, theirs:
        each.setSVMDetector(template)
    # OpenCV's `detect` refuses a padding that is off its grid.
    for options in (stride,), ((8, 4), (8, 8)), (stride, padding, corners):
        places, scores = ours.detect(image, -99, *options)
        their_places, their_scores = theirs.detect(image, -99, *options)
        np.testing.assert_array_equal(places, their_places, strict=True)
        np.testing.assert_allclose(scores, their_scores, atol=0.01, strict=True)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"winStride": (4, 4), "padding": (8, 8), "scale": 1.1},
        {"winStride": (8, 8), "padding": (32, 32), "groupThreshold": 0},
        {"winStride": (16, 8), "groupThreshold": 1},
    ],
    ids=str,
)
def test_detect_multi_scale(options):
    image = np.ascontiguousarray(samples.astronaut()[:300, :, ::-1])
    found = []
    for each in HOGDescriptor(), cv2.HOGDescriptor():
        each.setSVMDetector(cv2.HOGDescriptor_getDefaultPeopleDetector())
        boxes, weights = each.detectMultiScale(image, -1.2, **options)
        assert (boxes.dtype, weights.dtype, weights.shape) == ("int32", "float64", (len(boxes),))
        found.append(np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]))
        assert each.detectMultiScale(image, 99) == ((), ())
    overlaps = iou(*found)
    assert (overlaps.max(axis=0) >= 0.9).sum() >= 0.98 * max(overlaps.shape) > 1


@pytest.mark.parametrize("padding", [(0, 0), (8, 16)])
def test_a_search_gives_the_same_without_kernels(monkeypatch, padding):
    image = patchwork(np.random.default_rng(0), 150, 83, 3)
    hog = HOGDescriptor()
    hog.setSVMDetector(hog.getDefaultPeopleDetector())
    boxes, scores = hog.detectMultiScale(image, -99, padding=padding, groupThreshold=0)
    monkeypatch.setattr("hoglbp_torch.kernels.dispatch.find_kernel", lambda _: None)
    wanted = hog.detectMultiScale(image, -99, padding=padding, groupThreshold=0)
    np.testing.assert_array_equal(boxes, wanted[0], strict=True)
    np.testing.assert_allclose(scores, wanted[1], atol=0.01, strict=True)


@pytest.mark.parametrize("suffix", ["xml", "yml"])
def test_files_go_both_ways(tmp_path, suffix):
    rng = np.random.default_rng(0)
    path = str(tmp_path / f"7 people.{suffix}")
    for writer, reader in zip(random_pair(rng, 1), (cv2.HOGDescriptor, HOGDescriptor), strict=True):
        template = rng.normal(0, 1e-4, writer.getDescriptorSize() + 1).astype(np.float32)
        writer.setSVMDetector(template)
        writer.save(path)
        read = reader(path)
        for name in ATTRIBUTES:
            assert getattr(read, name) == getattr(writer, name), name
        assert read.winSigma == writer.getWinSigma()
        np.testing.assert_array_equal(read.svmDetector, writer.svmDetector)
    assert not HOGDescriptor().load(tmp_path / "gone.xml")


def test_the_threshold_clips():
    crop = samples.camera()[:16, :16]
    low, high = (HOGDescriptor((16, 16), _L2HysThreshold=clip).compute(crop) for clip in (0.05, 1))
    assert low.max() < high.max()


def test_the_defaults_are_opencvs():
    for arguments in (), ((32, 32), (16, 16), (8, 8), (8, 8), 9):
        ours, theirs = HOGDescriptor(*arguments), cv2.HOGDescriptor(*arguments)
        for name in *ATTRIBUTES, "winSigma", "svmDetector":
            assert getattr(ours, name) == getattr(theirs, name), name


@pytest.mark.parametrize("backend", ["auto", "torch"])
def test_the_preset_gives_the_same_from_the_layer(backend):
    crop = samples.astronaut()[:128, 180:244].copy()
    batch = torch.from_numpy(crop).permute(2, 0, 1)[None]
    [vector] = hl.HOG(preset="opencv", backend=backend)(batch)
    np.testing.assert_allclose(vector, cv2.HOGDescriptor().compute(crop), atol=0.01)


def test_what_is_not_supported_is_refused_by_name():
    hog = HOGDescriptor()
    image = samples.camera()
    for call, message in [
        (lambda: hog.detect(image), "setSVMDetector"),
        (lambda: hog.detectMultiScale(image, useMeanshiftGrouping=True), "useMeanshiftGrouping"),
        (lambda: hog.compute(image / 255), "uint8"),
        (lambda: hog.compute(image[:20]), "smaller than winSize"),
        (lambda: hog.setSVMDetector([1, 2]), "3780 or 3781"),
        (lambda: HOGDescriptor((60, 128)), "winSize must be"),
        (lambda: HOGDescriptor((64, 128), _histogramNormType=1), "histogramNormType"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_an_svm_keeps_its_verdicts_and_the_template_finds_people(data):
    people = hl.read_dataset(data / "people")
    train, test = (
        [cv2.imread(str(each.path))[16:-16, 16:-16].copy() for each in part]
        for part in (people.train[::4], people.test)
    )
    theirs, ours = cv2.HOGDescriptor().compute, HOGDescriptor().compute
    svm = LinearSVC(C=0.01).fit([*map(theirs, train)], [each.label for each in people.train[::4]])
    vectors = np.array([*map(ours, test)])
    assert (svm.predict(vectors) == svm.predict([*map(theirs, test)])).mean() >= 0.999

    *weights, bias = HOGDescriptor.getDefaultPeopleDetector()
    is_human = np.array([each.label == "human" for each in people.test])
    assert ((vectors @ weights + bias > -1) == is_human).mean() > 0.93
