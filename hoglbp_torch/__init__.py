"""Classical visual recognition as PyTorch layers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hoglbp_torch.config import read_config as read_config
    from hoglbp_torch.data.images import read_image as read_image
    from hoglbp_torch.errors import InputError as InputError
    from hoglbp_torch.features.colour import Lab as Lab
    from hoglbp_torch.features.colour import YCbCr as YCbCr
    from hoglbp_torch.features.fhog import FHOG as FHOG
    from hoglbp_torch.features.gradients import Sobel as Sobel
    from hoglbp_torch.features.hog import HOG as HOG
    from hoglbp_torch.features.joined import HOGLBP as HOGLBP
    from hoglbp_torch.features.lbp import LBP as LBP
    from hoglbp_torch.features.pixels import Grey as Grey
    from hoglbp_torch.features.pooled_lbp import PooledLBP as PooledLBP
    from hoglbp_torch.features.sift import DenseSIFT as DenseSIFT
    from hoglbp_torch.features.steerable import Steerable as Steerable
    from hoglbp_torch.learners.kmeans import KMeans as KMeans
    from hoglbp_torch.learners.mixture import GaussianMixture as GaussianMixture
    from hoglbp_torch.learners.pairwise import PairwiseSVM as PairwiseSVM
    from hoglbp_torch.learners.perceptron import Perceptron as Perceptron
    from hoglbp_torch.learners.projections import LDA as LDA
    from hoglbp_torch.learners.projections import Standardise as Standardise
    from hoglbp_torch.learners.rbf import RBFSVM as RBFSVM
    from hoglbp_torch.learners.svm import LinearSVM as LinearSVM
    from hoglbp_torch.models.classifier import Classifier as Classifier
    from hoglbp_torch.models.detector import Detector as Detector
    from hoglbp_torch.models.files import load as load
    from hoglbp_torch.models.files import save as save
    from hoglbp_torch.models.locator import Locator as Locator
    from hoglbp_torch.models.words import BagOfWords as BagOfWords

# Names are imported on first use, so that `hoglbp --help` does not wait for torch.
_HOMES = {
    "read_config": "config",
    "read_image": "data.images",
    "InputError": "errors",
    "Sobel": "features.gradients",
    "HOG": "features.hog",
    "HOGLBP": "features.joined",
    "LBP": "features.lbp",
    "Grey": "features.pixels",
    "Perceptron": "learners.perceptron",
    "Classifier": "models.classifier",
    "FHOG": "features.fhog",
    "Detector": "models.detector",
    "LinearSVM": "learners.svm",
    "Steerable": "features.steerable",
    "DenseSIFT": "features.sift",
    "PooledLBP": "features.pooled_lbp",
    "Lab": "features.colour",
    "YCbCr": "features.colour",
    "BagOfWords": "models.words",
    "KMeans": "learners.kmeans",
    "LDA": "learners.projections",
    "Standardise": "learners.projections",
    "RBFSVM": "learners.rbf",
    "PairwiseSVM": "learners.pairwise",
    "GaussianMixture": "learners.mixture",
    "Locator": "models.locator",
    "load": "models.files",
    "save": "models.files",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
