import pickle

import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import hoglbp_torch as hl
from hoglbp_torch.compat.sklearn import FeatureTransformer, ImageClassifier
from tests.helpers import noise

ys, xs = np.mgrid[:32, :32] // 4 % 2
X = (np.repeat([ys, xs, ys ^ xs], 8, axis=0) * 150 + noise(24, 32, 32).numpy() // 4).astype(
    np.uint8
)
Y = np.repeat(["level", "upright", "chequered"], 8)


def test_the_transformer_gives_the_layers_values_for_any_form_of_image():
    wanted = hl.HOG()(torch.from_numpy(X[:, None])).numpy()
    for images in X, X / 255, list(X), X[..., None].repeat(3, axis=3):
        np.testing.assert_array_equal(FeatureTransformer(hl.HOG()).fit_transform(images), wanted)


def test_a_pipeline_names_its_columns():
    pipeline = make_pipeline(FeatureTransformer(hl.HOG()), StandardScaler())
    vectors = pipeline.set_output(transform="default").fit_transform(X)
    names = pipeline.get_feature_names_out()
    assert len(set(names)) == vectors.shape[1] == 324
    with pytest.raises(NotFittedError):
        FeatureTransformer().get_feature_names_out()


def test_a_grid_search_tries_layers_in_a_pipeline():
    pipeline = make_pipeline(FeatureTransformer(), LinearSVC())
    layers = [torch.nn.AdaptiveAvgPool2d(1), hl.HOG(), hl.BagOfWords(8, cell=4)]
    search = GridSearchCV(pipeline, {"featuretransformer__layer": layers}, cv=2).fit(X, Y)
    means, hog, words = search.cv_results_["mean_test_score"]
    assert means < hog == words == 1
    assert not layers[2].is_fitted


@pytest.mark.parametrize("count", [16, 24])
def test_the_classifier_is_cloned_searched_and_pickled(count):
    estimator = ImageClassifier(size=(32, 32), feature="hog", hidden=8)
    assert clone(estimator).get_params() == estimator.get_params()
    search = GridSearchCV(estimator, {"learner": ["svm", "perceptron"]}, cv=2).fit(
        X[:count], Y[:count]
    )
    best = pickle.loads(pickle.dumps(search.best_estimator_))
    assert best.predict(X[:count]).tolist() == Y[:count].tolist()
    np.testing.assert_allclose(best.predict_proba(X).sum(axis=1), 1)
    assert cross_val_score(best, X[:16], Y[:16], cv=2, scoring="roc_auc").tolist() == [1, 1]


def test_mistakes_are_named():
    for estimator, call in (FeatureTransformer(), "transform"), (ImageClassifier(), "predict"):
        with pytest.raises(NotFittedError):
            getattr(estimator, call)(X)
    with pytest.raises(ValueError, match="reshape"):
        FeatureTransformer().fit(X.reshape(24, -1))
    with pytest.raises(ValueError, match="give size"):
        FeatureTransformer().fit_transform([X[0], X[1, :20]])
