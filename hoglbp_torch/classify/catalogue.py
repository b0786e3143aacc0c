"""The features and learners that a config can name. To add one, write its class and list it here.

Ours are listed by where they are defined, so that `--help` need not import torch.
"""

import pkgutil
from collections.abc import Mapping

FEATURES: dict[str, str | type] = {
    "hog": "hoglbp_torch.features.hog:HOG",
    "lbp": "hoglbp_torch.features.lbp:LBP",
    "fhog": "hoglbp_torch.features.fhog:FHOG",
    "pooled-lbp": "hoglbp_torch.features.lbp:PooledLBP",
    "steerable": "hoglbp_torch.features.steerable:Steerable",
    "invariant-lbp": "hoglbp_torch.features.lbp:RotationInvariantLBP",
    "colour-histogram": "hoglbp_torch.features.colour:ColourHistogram",
    "thumbnail": "hoglbp_torch.features.pooling:Thumbnail",
    "vlad": "hoglbp_torch.classify.encoders:VLAD",
    "bow": "hoglbp_torch.classify.encoders:BagOfWords",
}

LEARNERS: dict[str, str | type] = {
    "perceptron": "hoglbp_torch.learners.perceptron:Perceptron",
    "ridge": "hoglbp_torch.learners.ridge:Ridge",
    "svm": "hoglbp_torch.learners.svm:LinearSVM",
    "rbf-svm": "hoglbp_torch.learners.pairwise:RBFSVM",
    "pairwise-svm": "hoglbp_torch.learners.pairwise:PairwiseSVM",
}


def listed_class(name: str) -> type:
    """The class of the feature or the learner that has this name."""
    entry = (FEATURES | LEARNERS)[name]
    return pkgutil.resolve_name(entry) if isinstance(entry, str) else entry


def listed_name(kind: object, catalogue: Mapping[str, str | type]) -> str | None:
    """The name under which a catalogue lists this class, if it does."""
    return next((name for name in catalogue if listed_class(name) is kind), None)
