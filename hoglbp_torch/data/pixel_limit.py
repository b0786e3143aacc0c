"""Pillow's limit on an image's pixels, which every decoder here keeps to."""

import math

from PIL import Image


def is_past_limit(width: int, height: int) -> bool:
    return width * height > (Image.MAX_IMAGE_PIXELS or math.inf)
