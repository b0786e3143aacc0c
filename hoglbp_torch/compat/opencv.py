"""`HOGDescriptor`, as in OpenCV 4. Its sizes are width and then height, and its images are BGR."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from hoglbp_torch.compat import grouping
from hoglbp_torch.compat.arrays import as_planes
from hoglbp_torch.compat.opencv_files import read_descriptor, write_descriptor
from hoglbp_torch.compat.opencv_windows import Layout, layout_of
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.features.pixels import as_uint8
from hoglbp_torch.kernels.threads import map_on_threads

Size = Sequence[int]

PEOPLE_TEMPLATE = Path(__file__).parents[1] / "pretrained" / "people-template.npy"
_FILE_KEYS = (
    *("winSize", "blockSize", "blockStride", "cellSize", "nbins", "derivAperture", "winSigma"),
    *("histogramNormType", "L2HysThreshold", "gammaCorrection", "nlevels", "signedGradient"),
)


class HOGDescriptor:
    """With no arguments, the 64 x 128 window for people. With one, the file that `load` reads."""

    L2Hys, DEFAULT_NLEVELS = 0, 64

    def __init__(
        self,
        _winSize: Any = None,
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
            _winSize, filename = None, _winSize
        self.winSize = _pair("winSize", (64, 128) if _winSize is None else _winSize)
        self.blockSize, self.cellSize = _pair("blockSize", _blockSize), _pair("cellSize", _cellSize)
        self.blockStride, self.nbins = _pair("blockStride", _blockStride), int(_nbins)
        self.derivAperture, self.winSigma = int(_derivAperture), float(_winSigma)
        self.histogramNormType, self.L2HysThreshold = (
            int(_histogramNormType),
            float(_L2HysThreshold),
        )
        # OpenCV turns gamma on for the bare constructor alone.
        self.gammaCorrection = (
            _winSize is None if _gammaCorrection is None else bool(_gammaCorrection)
        )
        self.nlevels, self.signedGradient = int(_nlevels), bool(_signedGradient)
        self.svmDetector: Any = ()
        self._layout()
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
        """A weight for each value of the descriptor, and perhaps a bias."""
        weights, length = np.array(svmdetector, np.float32).ravel(), self.getDescriptorSize()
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

    def computeGradient(self, *arguments: Any, **named: Any) -> None:
        raise InputError("computeGradient is not supported: hoglbp_torch.Sobel gives gradients")

    def compute(
        self,
        img: NDArray,
        winStride: Size | None = None,
        padding: Size | None = None,
        locations: Any = None,
    ) -> NDArray:
        """The descriptors of all windows, row by row, or of those at `locations`, end to end."""
        layout, image = self._layout(winStride, padding), _checked(img)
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
        searchLocations: Any = None,
    ) -> tuple[Any, Any]:
        """The top left corners of the windows that reach `hitThreshold`, and their scores."""
        layout, image = self._layout(winStride, padding), _checked(img)
        weights, bias = self._template()
        if searchLocations is None or not len(searchLocations):
            template = layout.as_template(weights)
            return _or_empty(*layout.search(image, image.shape[2:], template, bias, hitThreshold))
        corners = np.reshape(searchLocations, (-1, 2)).astype(np.int32)
        corners = corners[layout.are_inside(image.shape[2:], corners)]
        scores = (layout.describe_at(image, corners) @ weights).astype(float) + bias
        return _or_empty(corners[scores >= hitThreshold], scores[scores >= hitThreshold])

    def detectMultiScale(
        self,
        img: NDArray,
        hitThreshold: float = 0,
        winStride: Size | None = None,
        padding: Size | None = None,
        scale: float = 1.05,
        groupThreshold: float = 2.0,
        useMeanshiftGrouping: bool = False,
    ) -> tuple[Any, Any]:
        """Boxes of x, y, width and height from a pyramid, grouped, and their scores."""
        if useMeanshiftGrouping:
            raise InputError("useMeanshiftGrouping is not supported: leave it out")
        is_given = winStride is not None and any(winStride)
        layout = self._layout(winStride if is_given else self.blockStride, padding)
        image, (weights, bias) = _checked(img), self._template()
        image = as_uint8(image)  # in planes, once for all levels
        template, (height, width) = layout.as_template(weights), image.shape[2:]

        def search(zoom: float) -> tuple[NDArray, NDArray]:
            size = round(height / zoom), round(width / zoom)
            corners, found = layout.search(image, size, template, bias, hitThreshold)
            own = np.empty((len(found), 4))
            own[:, :2], own[:, 2:] = corners, self.winSize
            return own * zoom, found

        boxes, scores = zip(*map_on_threads(search, self._zooms(height, width, scale)), strict=True)
        hits = np.rint(np.concatenate(boxes)).astype(np.int32), np.concatenate(scores)
        return _or_empty(
            *grouping.clipped(*grouping.grouped(*hits, int(groupThreshold)), height, width)
        )

    def load(self, filename: str | os.PathLike, objname: str = "") -> bool:
        """False, and nothing changes, if the file is not there or has no such entry."""
        fields = read_descriptor(Path(filename), objname) if Path(filename).is_file() else None
        if fields is None:
            return False
        settings = {
            f"_{key}": [*map(int, fields[key])] if len(fields[key]) > 1 else fields[key][0]
            for key in _FILE_KEYS
            if fields.get(key)
        }
        loaded = HOGDescriptor(**settings)  # type: ignore[arg-type]
        loaded.setSVMDetector(fields.get("SVMDetector", []))
        vars(self).update(vars(loaded))
        return True

    def save(self, filename: str | os.PathLike, objname: str = "") -> None:
        fields = {key: getattr(self, key) for key in _FILE_KEYS} | {"winSigma": self.getWinSigma()}
        fields = {
            key: int(each) if isinstance(each, bool) else each for key, each in fields.items()
        }
        if len(self.svmDetector):
            fields["SVMDetector"] = tuple(self.svmDetector.tolist())
        write_descriptor(Path(filename), objname, fields)

    def _layout(self, stride: Size | None = None, padding: Size | None = None) -> Layout:
        if self.histogramNormType != self.L2Hys:
            raise InputError("histogramNormType must be L2Hys, which is 0")
        has_stride = stride is not None and any(stride)
        return layout_of(
            self.winSize[::-1],
            self.blockSize[::-1],
            self.blockStride[::-1],
            self.cellSize[::-1],
            (_pair("winStride", stride) if has_stride else self.cellSize)[::-1],
            (0, 0) if padding is None else (max(int(padding[1]), 0), max(int(padding[0]), 0)),
            bins=self.nbins,
            window=self.getWinSigma(),
            clip=self.L2HysThreshold,
            gamma=self.gammaCorrection,
            signed=self.signedGradient,
        )

    def _zooms(self, height: int, width: int, scale: float) -> list[float]:
        """The image itself, and each level that still holds a window."""
        zooms = [1.0]
        while scale > 1 and len(zooms) < self.nlevels:
            zoom = zooms[-1] * scale
            if round(width / zoom) < self.winSize[0] or round(height / zoom) < self.winSize[1]:
                break
            zooms.append(zoom)
        return zooms

    def _template(self) -> tuple[NDArray, float]:
        length = self.getDescriptorSize()
        if len(self.svmDetector) not in (length, length + 1):
            raise InputError("there is no template for this window: call setSVMDetector first")
        return self.svmDetector[:length], float(self.svmDetector[length:].sum())


def _pair(name: str, size: Any) -> tuple[int, int]:
    if (
        not hasattr(size, "__len__")
        or len(size) != 2
        or min(size) < 1
        or size[0] % 1
        or size[1] % 1
    ):
        raise InputError(f"{name} must be a width and a height above 0, not {size!r}")
    return int(size[0]), int(size[1])


def _checked(image: Any) -> Tensor:
    is_bytes = isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.size
    if not is_bytes or image.ndim < 2 or image.shape[2:] not in ((), (1,), (3,)):
        found = f"{image.dtype} of {image.shape}" if isinstance(image, np.ndarray) else image
        raise InputError(f"img must be a uint8 array with one or three channels, not {found}")
    return as_planes(image)


def _or_empty(places: NDArray, scores: NDArray) -> tuple[Any, Any]:
    """OpenCV gives empty tuples when it finds nothing."""
    return (places, scores) if len(scores) else ((), ())
