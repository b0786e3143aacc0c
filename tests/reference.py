"""The methods as plain loops over pixels and samples, sharing no code with the package."""

import math
from itertools import product

import numpy as np


def grey(image):
    """C x H x W uint8 to H x W whole numbers."""
    image = image.astype(int)
    if len(image) == 1:
        return image[0]
    return (299 * image[0] + 587 * image[1] + 114 * image[2] + 500) // 1000


def sobel(image):
    """Gx, Gy and the magnitude, rounded in whole-number arithmetic."""
    pixels = grey(image)
    gx, gy, magnitude = np.zeros((3, *pixels.shape), int)
    for y in range(1, pixels.shape[0] - 1):
        for x in range(1, pixels.shape[1] - 1):
            (a, b, c), (d, _, f), (g, h, i) = pixels[y - 1 : y + 2, x - 1 : x + 2].tolist()
            across, up = (c + 2 * f + i) - (a + 2 * d + g), (a + 2 * b + c) - (g + 2 * h + i)
            gx[y, x], gy[y, x] = across, up
            magnitude[y, x] = (math.isqrt((across**2 + up**2) // 8) + 1) // 2
    return gx, gy, magnitude


def centred(image):
    """Centred differences and their length, from the first channel in which that is largest."""
    pixels = image.astype(int)
    gx, gy = np.zeros((2, *pixels.shape[1:]), int)
    for y in range(1, pixels.shape[1] - 1):
        for x in range(1, pixels.shape[2] - 1):
            pairs = [(p[y, x + 1] - p[y, x - 1], p[y - 1, x] - p[y + 1, x]) for p in pixels]
            gx[y, x], gy[y, x] = max(pairs, key=lambda pair: pair[0] ** 2 + pair[1] ** 2)
    return gx, gy, np.hypot(gx, gy)


def cells(gradients, cell, bins, signed=False, split=True, bilinear=False):
    """Rows x columns x bins: the sum of the votes in each cell."""
    gx, gy, magnitude = gradients
    turn = 360 if signed else 180
    rows, columns = gx.shape[0] // cell, gx.shape[1] // cell
    sums = np.zeros((rows, columns, bins))

    def neighbours(position):
        lower = math.floor(position)
        return [(lower, 1 - (position - lower)), (lower + 1, position - lower)]

    def places(pixel):
        return neighbours((pixel + 0.5) / cell - 0.5) if bilinear else [(pixel // cell, 1)]

    for y, x in np.ndindex(gx.shape):
        position = math.degrees(math.atan2(gy[y, x], gx[y, x])) % turn * bins / turn
        nearest = math.floor(round(position, 11) + 0.5)
        votes = neighbours(position) if split else [(nearest, 1)]
        for (row, row_share), (column, column_share) in product(places(y), places(x)):
            if 0 <= row < rows and 0 <= column < columns:
                amount = magnitude[y, x] * row_share * column_share
                for index, share in votes:
                    sums[row, column, index % bins] += amount * share
    return sums


def hog(image, cell=8, block=2, bins=9, voting="split"):
    sums = cells(sobel(image), cell, bins, split=voting == "split")
    vector = []
    for row in range(sums.shape[0] - block + 1):
        for column in range(sums.shape[1] - block + 1):
            values = sums[row : row + block, column : column + block].ravel()
            vector.extend(values / (np.linalg.norm(values) or 1))
    return np.array(vector)


def lbp(image, block=16, normalise=True):
    def transitions(code):
        bits = f"{code:08b}"
        return sum(bits[i] != bits[i - 1] for i in range(8))

    uniform = [code for code in range(256) if transitions(code) <= 2]
    pixels = grey(image).tolist()
    height, width = image.shape[1:]
    counts = np.zeros((height // block, width // block, 59), np.float32)
    clockwise = [(-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1)]
    for y in range(height // block * block):
        for x in range(width // block * block):
            code = 5
            if 0 < y < height - 1 and 0 < x < width - 1:
                brighter = [pixels[y + dy][x + dx] > pixels[y][x] for dy, dx in clockwise]
                code = sum(bit << (7 - place) for place, bit in enumerate(brighter))
            counts[y // block, x // block, uniform.index(code) if code in uniform else 58] += 1
    return counts.ravel() / np.float32(block * block if normalise else 1)


def perceptron_epoch(first, second, vectors, targets, order, a):
    """Update both layers in place. The last column of each is the weight on an input of -1."""
    errors = []
    for index in order:
        x = np.append(vectors[index], -1)
        sums = first @ x
        hidden = np.append(np.maximum(sums, 0), -1)
        out = 1 / (1 + np.exp(-second @ hidden))
        err = targets[index] - out
        d_out = err * out * (1 - out)
        d = (sums > 0) * (d_out @ second[:, :-1])
        second += a * np.outer(d_out, hidden)
        first += a * np.outer(d, x)
        errors.append(np.abs(err).mean())
    return np.mean(errors)


def fhog(image, cell):
    """31 x rows x columns."""
    signed = cells(centred(image), cell, 18, signed=True, split=False, bilinear=True)
    unsigned = signed[..., :9] + signed[..., 9:]
    energy = np.pad((unsigned**2).sum(axis=2), 1, "edge")
    maps = np.zeros((31, *signed.shape[:2]))
    for y, x in np.ndindex(signed.shape[:2]):
        for block, (dy, dx) in enumerate(np.ndindex(2, 2)):
            norm = math.sqrt(energy[y + dy : y + dy + 2, x + dx : x + dx + 2].sum() + 1e-4)
            clipped = np.minimum(np.append(signed[y, x], unsigned[y, x]) / norm, 0.2)
            maps[:27, y, x] += clipped / 2
            maps[27 + block, y, x] = clipped[:18].sum() / math.sqrt(18)
    return maps


def sift(image, cell, step, top, left):
    """The descriptor whose first cell is centred `top` and `left` steps from the first place."""
    gx, gy, magnitude = centred(grey(image)[None])
    first = math.gcd(cell, step) / 2
    vector = np.zeros((4, 4, 8))
    for y, x in np.ndindex(gx.shape):
        position = math.degrees(math.atan2(gy[y, x], gx[y, x])) % 360 / 45
        lower = math.floor(position)
        for row, column in np.ndindex(4, 4):
            down = max(1 - abs(y + 0.5 - (first + top * step + row * cell)) / cell, 0)
            across = max(1 - abs(x + 0.5 - (first + left * step + column * cell)) / cell, 0)
            vote = magnitude[y, x] * down * across
            vector[row, column, lower % 8] += vote * (1 - (position - lower))
            vector[row, column, (lower + 1) % 8] += vote * (position - lower)
    clipped = np.minimum(vector.ravel() / np.linalg.norm(vector), 0.2)
    return clipped / np.linalg.norm(clipped)
