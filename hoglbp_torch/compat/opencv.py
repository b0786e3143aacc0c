"""`HOGDescriptor`, as in OpenCV 4. Its sizes are width and then height, and its images are BGR."""

import os
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from hoglbp_torch.compat.opencv_files import Field, read_descriptor, write_descriptor
from hoglbp_torch.compat.opencv_windows import Hits, Layout, clipped, grouped
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.features.pixels import as_planes

Size = Sequence[int]
Corners = Sequence[Size] | NDArray
Found = Hits | tuple[tuple[()], tuple[()]]

PEOPLE_TEMPLATE = Path(__file__).parents[1] / "pretrained" / "people-template.npy"


class HOGDescriptor:
    """With no arguments, the 64 x 128 window for people. With one, the file that `load` reads."""

    L2Hys = 0
    DEFAULT_NLEVELS = 64

    def __init__(
        self,
        _winSize: Size | str | os.PathLike | None = None,
        _blockSize: Size = (16, 16),
        _blockStride: Size = (8, 8),
        _cellSize: Size = (8, 8),
        _nbins: int = 9,
        _derivAperture: int = 1,
        _winSigma: float = -1,
        _histogramNormType: int = L2Hys,
        _L2HysThreshold: float = 0.2,
        _gammaCorrection: bool | None = None,
        _nlevels: int = DEFAULT_NLEVELS,
        _signedGradient: bool = False,
        *,
        filename: str | os.PathLike | None = None,
    ) -> None:
        if isinstance(_winSize, str | os.PathLike):
            filename, _winSize = _winSize, None
        if _gammaCorrection is None:  # OpenCV turns it on for the bare constructor alone
            _gammaCorrection = _winSize is None
        self.winSize = _pair("winSize", (64, 128) if _winSize is None else _winSize)
        self.blockSize = _pair("blockSize", _blockSize)
        self.blockStride = _pair("blockStride", _blockStride)
        self.cellSize = _pair("cellSize", _cellSize)
        self.nbins = int(_nbins)
        self.derivAperture = int(_derivAperture)
        self.winSigma = float(_winSigma)
        self.histogramNormType = int(_histogramNormType)
        self.L2HysThreshold = float(_L2HysThreshold)
        self.gammaCorrection = bool(_gammaCorrection)
        self.nlevels = int(_nlevels)
        self.signedGradient = bool(_signedGradient)
        self.svmDetector: NDArray | tuple[()] = ()
        self._layout()  # refuses sizes that do not fit each other
        if filename is not None and not self.load(filename):
            raise InputError(f"{filename} holds no HOGDescriptor")

    def getDescriptorSize(self) -> int:
        return self._layout().length

    def getWinSigma(self) -> float:
        return self.winSigma if self.winSigma > 0 else sum(self.blockSize) / 8

    def checkDetectorSize(self) -> bool:
        length = self.getDescriptorSize()
        return len(self.svmDetector) in (0, length, length + 1)

    def setSVMDetector(self, svmdetector: ArrayLike) -> None:
        """Take a weight for each value of the descriptor, and perhaps a bias."""
        weights = np.array(svmdetector, np.float32).ravel()
        length = self.getDescriptorSize()
        if len(weights) not in (0, length, length + 1) or not np.isfinite(weights).all():
            raise InputError(
                f"svmdetector must be {length} or {length + 1} finite numbers, not {len(weights)}"
            )
        self.svmDetector = weights

    @staticmethod
    def getDefaultPeopleDetector() -> NDArray:
        """For the default window. It is not OpenCV's own, but was trained on the same INRIA set."""
        return np.load(PEOPLE_TEMPLATE)

    @staticmethod
    def getDaimlerPeopleDetector() -> NDArray:
        raise InputError("getDaimlerPeopleDetector is not supported: use getDefaultPeopleDetector")

    def computeGradient(self, *arguments: object, **named: object) -> NoReturn:
        raise InputError("computeGradient is not supported: hoglbp_torch.Sobel gives gradients")

    def compute(
        self,
        img: NDArray,
        winStride: Size | None = None,
        padding: Size | None = None,
        locations: Corners | None = None,
    ) -> NDArray:
        """The descriptors of all windows, row by row, or of those at `locations`, end to end."""
        layout = self._layout(winStride, padding)
        image = _checked(img)
        if locations is not None and len(locations):
            return layout.describe_at(image, np.reshape(locations, (-1, 2))).ravel()
        if not layout.fits(image.shape[2:]):
            raise InputError(f"img is smaller than winSize, {self.winSize[0]} x {self.winSize[1]}")
        return layout.describe(image)

    def detect(
        self,
        img: NDArray,
        hitThreshold: float = 0,
        winStride: Size | None = None,
        padding: Size | None = None,
        searchLocations: Corners | None = None,
    ) -> Found:
        """The top left corners of the windows that reach `hitThreshold`, and their scores."""
        layout = self._layout(winStride, padding)
        image = _checked(img)
        weights, bias = self._template()
        if searchLocations is None or not len(searchLocations):
            template = layout.as_template(weights)
            boxes, scores = layout.search(image, [1.0], template, bias, hitThreshold)
            return _or_empty(boxes[:, :2].copy(), scores)
        corners = np.reshape(searchLocations, (-1, 2)).astype(np.int32)
        corners = corners[layout.are_inside(image.shape[2:], corners)]
        scores = (layout.describe_at(image, corners) @ weights).astype(float) + bias
        is_hit = scores >= hitThreshold
        return _or_empty(corners[is_hit], scores[is_hit])

    def detectMultiScale(
        self,
        img: NDArray,
        hitThreshold: float = 0,
        winStride: Size | None = None,
        padding: Size | None = None,
        scale: float = 1.05,
        groupThreshold: float = 2.0,
        useMeanshiftGrouping: bool = False,
    ) -> Found:
        """Boxes of x, y, width and height from a pyramid, grouped, and their scores."""
        if useMeanshiftGrouping:
            raise InputError("useMeanshiftGrouping is not supported: leave it out")
        if winStride is None or not any(winStride):
            winStride = self.blockStride
        layout = self._layout(winStride, padding)
        image = _checked(img)
        height, width = image.shape[2:]
        weights, bias = self._template()
        zooms = self._zooms(height, width, scale)
        hits = layout.search(image, zooms, layout.as_template(weights), bias, hitThreshold)
        boxes, scores = grouped(*hits, int(groupThreshold))
        return _or_empty(*clipped(boxes, scores, height, width))

    def load(self, filename: str | os.PathLike, objname: str = "") -> bool:
        """False, and nothing changes, if the file is not there or has no such entry."""
        path = Path(filename)
        fields = read_descriptor(path, objname) if path.is_file() else None
        if fields is None:
            return False
        arguments: dict[str, Any] = {}
        for key in self._fields():
            numbers = fields.get(key, [])
            if len(numbers) == 1:
                arguments[f"_{key}"] = numbers[0]
            elif numbers:
                arguments[f"_{key}"] = [int(number) for number in numbers]
        loaded = HOGDescriptor(**arguments)
        loaded.setSVMDetector(fields.get("SVMDetector", []))
        self.__dict__.update(loaded.__dict__)  # only now that every field has passed its check
        return True

    def save(self, filename: str | os.PathLike, objname: str = "") -> None:
        fields = self._fields()
        if len(self.svmDetector):
            fields["SVMDetector"] = tuple(map(float, self.svmDetector))
        write_descriptor(Path(filename), objname, fields)

    def _fields(self) -> dict[str, Field]:
        """The constructor's arguments, as a file has them."""
        return {
            "winSize": self.winSize,
            "blockSize": self.blockSize,
            "blockStride": self.blockStride,
            "cellSize": self.cellSize,
            "nbins": self.nbins,
            "derivAperture": self.derivAperture,
            "winSigma": self.getWinSigma(),
            "histogramNormType": self.histogramNormType,
            "L2HysThreshold": self.L2HysThreshold,
            "gammaCorrection": int(self.gammaCorrection),
            "nlevels": self.nlevels,
            "signedGradient": int(self.signedGradient),
        }

    def _layout(self, stride: Size | None = None, padding: Size | None = None) -> Layout:
        if self.histogramNormType != self.L2Hys:
            raise InputError("histogramNormType must be L2Hys, which is 0")
        stride = _pair("winStride", stride) if stride is not None and any(stride) else self.cellSize
        sizes = self.winSize, self.blockSize, self.blockStride, self.cellSize, stride
        hog = self.nbins, self.getWinSigma(), self.L2HysThreshold, self.gammaCorrection
        padding = (0, 0) if padding is None else tuple(padding)
        return _cached_layout(sizes, padding, *hog, self.signedGradient)

    def _zooms(self, height: int, width: int, scale: float) -> list[float]:
        """How far each level of the pyramid is shrunk. All but the first must hold a window."""
        zooms = [1.0]
        while scale > 1 and len(zooms) < self.nlevels:
            zoom = zooms[-1] * scale
            if round(width / zoom) < self.winSize[0] or round(height / zoom) < self.winSize[1]:
                break
            zooms.append(zoom)
        return zooms

    def _template(self) -> tuple[NDArray, float]:
        """The weights, and the bias, which is 0 if there is none."""
        length = self.getDescriptorSize()
        if len(self.svmDetector) not in (length, length + 1):
            raise InputError("there is no template for this window: call setSVMDetector first")
        detector = np.asarray(self.svmDetector, np.float32)
        return detector[:length], float(detector[length:].sum())


@lru_cache(64)
def _cached_layout(sizes: tuple[Size, ...], padding: Size, *settings: float) -> Layout:
    """OpenCV gives a width and then a height, and a layout takes the height first."""
    *window_sizes, stride = ((height, width) for width, height in sizes)
    across, down = (max(int(side), 0) for side in padding)
    hog = dict(zip(["bins", "window", "clip", "gamma", "signed"], settings, strict=True))
    return Layout(tuple(window_sizes), stride, (down, across), **hog)


def _pair(name: str, size: Size) -> tuple[int, int]:
    try:
        width, height = size
        is_valid = width >= 1 and height >= 1 and width % 1 == 0 and height % 1 == 0
    except (TypeError, ValueError):  # it is not two numbers
        is_valid = False
    if not is_valid:
        raise InputError(f"{name} must be a width and a height above 0, not {size!r}")
    return int(width), int(height)


def _checked(image: object) -> Tensor:
    found = image
    if isinstance(image, np.ndarray):
        has_channels = image.ndim >= 2 and image.shape[2:] in ((), (1,), (3,))
        if image.dtype == np.uint8 and image.size and has_channels:
            return as_planes(image)
        found = f"{image.dtype} of {image.shape}"
    raise InputError(f"img must be a uint8 array with one or three channels, not {found}")


def _or_empty(places: NDArray, scores: NDArray) -> Found:
    """OpenCV gives empty tuples when it finds nothing."""
    return (places, scores) if len(scores) else ((), ())
