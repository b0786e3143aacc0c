"""A part is used as it declares, whatever attributes and outputs it happens to have."""

import pickle
from functools import partial

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import hoglbp_torch as hl
from hoglbp_torch.compat.sklearn import ImageClassifier
from tests.helpers import noise, write_images

IMAGES, LABELS = noise(12, 3, 32, 32), [0, 1, 2] * 4
SMALL = {"size": [32, 32]}


class Recorder(nn.Module):
    def forward(self, images):
        self.dtype = images.dtype
        return images.float().mean(dim=3)


class NearestMean(nn.Module):
    def __init__(self, inputs, classes, scale=1.0):
        super().__init__()
        self.scale = scale
        self.register_buffer("means", torch.zeros(classes, inputs))

    def fit(self, vectors, labels, shift=0.0):
        self.counts = labels.bincount().tolist()
        for label, mean in enumerate(self.means):
            mean.copy_(vectors[labels == label].mean(dim=0) + shift)

    def forward(self, vectors):
        return -self.scale * torch.cdist(vectors, self.means)


@pytest.mark.parametrize("attributes", [{}, {"smallest": 4}, {"sees_colour": False}])
def test_a_plain_module_gets_colour_floats_whatever_its_attributes(attributes):
    module = Recorder()
    vars(module).update(attributes)
    model = hl.Classifier(feature=module, learner="svm", settings=SMALL).fit(IMAGES, LABELS)
    assert_close(model.features(IMAGES), (IMAGES / 255).mean(dim=3).flatten(1))
    assert model.features.sees_colour


def test_a_feature_gets_bytes_and_is_fitted_if_it_says_so():
    class Centred(hl.Feature):
        learns = True

        def fit(self, images, seed=0):
            self.seen = images.dtype, len(images), seed
            return self

        def forward(self, images):
            return images.float().mean(dim=3)

    model = hl.Classifier(feature=Centred(), learner="svm", settings=SMALL | {"seed": 7})
    [feature] = model.fit(IMAGES, LABELS).features.values()
    assert feature.seen == (torch.uint8, 12, 7)


def test_outputs_are_logits_even_if_they_look_like_probabilities():
    class Constant(nn.Module):
        def fit(self, vectors, labels):
            pass

        def forward(self, vectors):
            return torch.tensor([0.7, 0.2, 0.1]).expand(len(vectors), 3)

    class Declared(Constant):
        def scores(self, vectors):
            return self(vectors)

    for learner, wanted in (Constant(), [0.4640, 0.2814, 0.2546]), (Declared(), [0.7, 0.2, 0.1]):
        model = hl.Classifier(feature="hog", learner=learner, settings=SMALL).fit(IMAGES, LABELS)
        assert model(IMAGES[:1])[0]["outputs"].tolist() == pytest.approx(wanted, abs=1e-4)


def test_an_attribute_does_not_make_a_learner_calibrated():
    class WithThreshold(NearestMean):
        threshold_ = 0.3

    labels = [0] * 10 + [1] * 2
    plain, other = (
        hl.Classifier(feature="hog", learner=kind, settings=SMALL).fit(IMAGES, labels)
        for kind in (NearestMean, WithThreshold)
    )
    assert other.suggested_threshold is None
    assert other.learner.counts == [10, 10]  # the rare samples were repeated
    assert_close(other.network.shifts, plain.network.shifts)
    assert other.network.shifts.any()


def test_an_attribute_does_not_make_a_model_give_boxes():
    model = hl.Classifier(feature="hog", settings=SMALL).fit(IMAGES, LABELS)
    model.threshold = 0.5
    with pytest.raises(hl.InputError, match="a classifier gives none"):
        model.predict(IMAGES, track=True)
    assert [issubclass(kind, hl.BoxModel) for kind in (hl.Detector, hl.Locator)] == [True, True]


def test_a_class_that_wants_other_sizes_is_told_the_remedy():
    class Wide(NearestMean):
        def __init__(self, inputs, width):
            super().__init__(inputs, width)

    with pytest.raises(hl.InputError, match=r"Wide cannot be made.*subclass hoglbp_torch\.Learner"):
        hl.Classifier(feature="hog", learner=Wide, settings=SMALL).fit(IMAGES, LABELS)


class ByOutputs(NearestMean):
    def __init__(self, inputs, outputs, seed):
        super().__init__(inputs, outputs)


@pytest.mark.parametrize("maker", [ByOutputs, partial(NearestMean, scale=2.0)])
def test_a_plain_learner_is_made_with_the_sizes_that_it_names(maker):
    model = hl.Classifier(feature="hog", learner=maker, settings=SMALL).fit(IMAGES, LABELS)
    assert model.learner.means.shape == (3, model.features(IMAGES).shape[1])


def test_a_listed_feature_keeps_the_settings_of_its_fit(monkeypatch, tmp_path):
    class Centred(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("centre", torch.zeros(()))

        def fit(self, images, share=1.0):
            self.centre.copy_(share * images.float().mean())

        def forward(self, images):
            return images.float().mean(dim=3) - self.centre

    monkeypatch.setitem(hl.FEATURES, "centred", Centred)
    monkeypatch.setitem(hl.FEATURES, "fine", partial(hl.HOG, cell=4))
    settings = SMALL | {"centred.share": 0.5}  # released model files hold such settings
    model = hl.Classifier("human", feature="centred+fine", learner="svm", settings=settings)
    hl.save(model.fit(IMAGES, LABELS), tmp_path / "model")
    again = hl.load(tmp_path / "model")
    assert_close(again.state_dict()["network.features.centred.centre"], IMAGES.float().mean() / 2)
    assert_close(again(IMAGES)[0]["outputs"], model(IMAGES)[0]["outputs"])


def test_listed_plain_modules_get_every_setting_and_keep_their_weights_names(monkeypatch, tmp_path):
    monkeypatch.setitem(hl.FEATURES, "rows", Recorder)
    monkeypatch.setitem(hl.LEARNERS, "mean", NearestMean)
    settings = SMALL | {"mean.scale": 2.0, "mean.shift": 1.0}
    model = hl.Classifier("human", feature="rows", learner="mean", settings=settings)
    model.fit(IMAGES, LABELS)

    assert model.features["rows"].module.dtype == torch.uint8
    assert model.learner.scale == 2
    assert_close(model.learner.means[0], model.features(IMAGES[::3]).mean(dim=0) + 1)
    own_weights = [name for name in model.state_dict() if ".exemplars." not in name]
    assert own_weights == ["network.learner.means"]  # as in released model files
    hl.save(model, tmp_path / "model")
    for again in hl.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_close(again(IMAGES)[0]["outputs"], model(IMAGES)[0]["outputs"])


@pytest.mark.parametrize(
    ("classes", "asked", "learner", "size"),
    [
        (2, {"feature": "hog"}, "perceptron", (160, 96)),
        (3, {"feature": "hog"}, "svm", (120, 160)),
        (3, {"feature": "hog", "settings": {"perceptron.hidden": 4}}, "perceptron", (160, 96)),
        (3, {"learner": "ridge"}, "ridge", "auto"),
    ],
)
def test_every_way_in_chooses_the_same_config(tmp_path, classes, asked, learner, size):
    for number in range(classes):
        write_images(tmp_path / "data" / ["no-a", "a", "b"][number], seed=number, size=(40, 40))
    run = hl.train(tmp_path / "data", out=tmp_path / "run", test_share=0, **asked)
    samples = run.model.data.train
    direct = hl.Classifier(**asked).fit(samples)
    wrapped = ImageClassifier(**asked).fit(samples, [each.label for each in samples]).model_
    for model in run.model, direct, wrapped:
        config = model.config
        assert (config.learner, config.size, config.lda) == (learner, size, learner == "svm")
    assert_close(direct.state_dict(), run.model.state_dict())


def test_a_perceptron_of_your_own_is_watched_under_any_config():
    class Mine(hl.Perceptron):
        pass

    heard = set()
    model = hl.Classifier("identity", feature="hog", learner=Mine, settings=SMALL)
    model.fit(IMAGES, LABELS, lambda *_, **figures: heard.update(figures), test=(IMAGES, LABELS))
    assert "test_accuracy" in heard
