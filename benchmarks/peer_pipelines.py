"""The two classic pipelines on OpenCV and scikit-learn, as a program: KIND FOLDER THREADS."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np


def buildings(files: list[Path], labels: np.ndarray, pool: ThreadPoolExecutor) -> float:
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.model_selection import train_test_split
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import SVC

    t = np.arange(-4, 5, dtype=np.float32) * 0.67
    g = np.exp(-t * t)
    even = 0.9213 * (2 * t * t - 1) * g
    odd = 0.978 * (t**3 - 2.254 * t) * g
    flat = 0.978 * (t * t - 0.7515) * g
    factors = [
        (even, g),
        (1.843 * t * g, t * g),
        (g, even),
        (odd, g),
        (flat, t * g),
        (t * g, flat),
        (g, odd),
    ]
    c, s = np.cos(np.arange(8) * np.pi / 4), np.sin(np.arange(8) * np.pi / 4)
    steer = np.zeros((16, 7), np.float32)
    steer[:8, :3] = np.column_stack([c * c, -2 * c * s, s * s])
    steer[8:, 3:] = np.column_stack([c**3, -3 * c * c * s, 3 * c * s * s, -(s**3)])

    def describe(file: Path) -> np.ndarray:
        grey = cv2.resize(cv2.imread(file, cv2.IMREAD_GRAYSCALE), (160, 120))
        bases = np.stack([cv2.sepFilter2D(grey, cv2.CV_32F, *pair).ravel() for pair in factors])
        return (steer @ bases).reshape(16, 4, 30, 4, 40).max(axis=2).max(axis=3).ravel()

    vectors = np.array(list(pool.map(describe, files)))
    x, test_x, y, test_y = train_test_split(
        vectors, labels, test_size=0.5, stratify=labels, random_state=0
    )
    lda = LinearDiscriminantAnalysis("eigen", "auto")
    return make_pipeline(lda, StandardScaler(), SVC()).fit(x, y).score(test_x, test_y)


def sift_grid(height: int, width: int) -> list:
    """The places of `DenseSIFT()`. OpenCV's cell is 1.5 times a keypoint's size."""
    ys, xs = (np.arange(10, side // 3 * 3 - 10, 3).tolist() for side in (height, width))
    return [cv2.KeyPoint(x, y, 4, 0) for y in ys for x in xs]


def identity(files: list[Path], labels: np.ndarray, pool: ThreadPoolExecutor) -> float:
    from sklearn.cluster import KMeans
    from sklearn.linear_model import SGDClassifier
    from sklearn.multiclass import OneVsOneClassifier

    grid, test = sift_grid(112, 92), np.array([file.stem == "10" for file in files])
    descriptors = np.array(
        list(pool.map(lambda file: cv2.SIFT.create().compute(cv2.imread(file, 0), grid)[1], files))
    )
    sample = np.random.default_rng(0).permutation(descriptors[~test].reshape(-1, 128))[:50_000]
    words = KMeans(1000, random_state=0).fit(sample).predict(descriptors.reshape(-1, 128))
    counts = np.array([np.bincount(each, minlength=1000) for each in words.reshape(len(files), -1)])
    vectors = counts - counts[~test].mean(axis=0)
    vectors *= 15 / np.sqrt(vectors[~test].var(axis=0).sum())
    pair = SGDClassifier(
        alpha=0.01, learning_rate="constant", eta0=0.005, max_iter=5, tol=None, random_state=0
    )
    return (
        OneVsOneClassifier(pair)
        .fit(vectors[~test], labels[~test])
        .score(vectors[test], labels[test])
    )


if __name__ == "__main__":
    kind, folder, threads = sys.argv[1:]
    paths = sorted(Path(folder).glob("*/*"))
    pipeline = buildings if kind == "building-classic" else identity
    print(
        pipeline(
            paths, np.array([path.parent.name for path in paths]), ThreadPoolExecutor(int(threads))
        )
    )
