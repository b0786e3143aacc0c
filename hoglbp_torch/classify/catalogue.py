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
    "bow": "hoglbp_torch.classify.words:BagOfWords",
}

LEARNERS: dict[str, Any] = {
    "perceptron": "hoglbp_torch.learners.perceptron:Perceptron",
    "svm": "hoglbp_torch.learners.svm:LinearSVM",
    "rbf-svm": "hoglbp_torch.learners.rbf:RBFSVM",
    "pairwise-svm": "hoglbp_torch.learners.pairwise:PairwiseSVM",
}
