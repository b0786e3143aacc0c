"""The features and learners that a config can name. To add one, write its class and list it here.

A class is given by its place, so that `--help` need not import torch. Its settings and their
defaults are the keyword arguments of its constructor and of its `fit`.
"""

from typing import Any

FEATURES: dict[str, Any] = {
    "hog": "hoglbp_torch.features.hog:HOG",
    "lbp": "hoglbp_torch.features.lbp:LBP",
    "fhog": "hoglbp_torch.features.fhog:FHOG",
    "pooled-lbp": "hoglbp_torch.features.pooled_lbp:PooledLBP",
    "steerable": "hoglbp_torch.features.steerable:Steerable",
    "invariant-lbp": "hoglbp_torch.features.invariant_lbp:RotationInvariantLBP",
    "colour-histogram": "hoglbp_torch.features.histogram:ColourHistogram",
    "thumbnail": "hoglbp_torch.features.thumbnail:Thumbnail",
    "vlad": "hoglbp_torch.classify.vlad:VLAD",
    "bow": "hoglbp_torch.classify.words:BagOfWords",
}

LEARNERS: dict[str, Any] = {
    "perceptron": "hoglbp_torch.learners.perceptron:Perceptron",
    "ridge": "hoglbp_torch.learners.ridge:Ridge",
    "svm": "hoglbp_torch.learners.svm:LinearSVM",
    "rbf-svm": "hoglbp_torch.learners.rbf:RBFSVM",
    "pairwise-svm": "hoglbp_torch.learners.pairwise:PairwiseSVM",
}
