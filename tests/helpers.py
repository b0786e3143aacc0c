"""Generated inputs and checks that several tests use."""

import random
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from torch.testing import assert_close

from hoglbp_torch import load, save
from hoglbp_torch.data.images import from_pil, to_pil
from hoglbp_torch.data.synthetic import draw_background, draw_figure

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")


def assert_same_boxes_reloaded_on_threads(model, images, file):
    save(model, file)
    again = load(file)
    with ThreadPoolExecutor(5) as pool:
        results = [each for [each] in pool.map(lambda image: again([image], 0), images)]
    assert_close(results, model(images, 0), rtol=0, atol=0)
    assert all((each["scores"].diff() <= 0).all() for each in results)


def noise(*shape, seed=0):
    return torch.from_numpy(np.random.default_rng(seed).integers(0, 256, shape, np.uint8))


def hard_images(height, width):
    """Images that provoke rounding, wrap-around and division by zero, by name."""
    rng = np.random.default_rng(height * width)
    colours = rng.integers(0, 256, (400_000, 3))
    ties = colours[colours @ [299, 587, 114] % 1000 == 500]
    ys, xs = np.mgrid[:height, :width]
    images = {
        "random": rng.integers(0, 256, (3, height, width)),
        "grey": rng.integers(0, 256, (1, height, width)),
        "flat": np.full((3, height, width), 77),
        "saturated": 255 * rng.integers(0, 2, (3, height, width)),
        "grey ties": rng.choice(ties, (height, width)).transpose(2, 0, 1),
        "faint": rng.integers(100, 103, (1, height, width)),  # equal neighbours, halves
        "diagonal": ((xs + ys) // 4)[None] % 256,
        "other diagonal": ((xs - ys) // 4)[None] % 256,
        "stripes": (ys // 3 % 2 * 200)[None],  # exactly 90°, the edge between two bins
    }
    return {name: torch.from_numpy(image.astype(np.uint8)) for name, image in images.items()}


def write_images(folder, count=3, seed=0, size=(160, 96), upright=True, suffix=".png"):
    """Noisy stripes, upright or level: two classes that any learner can tell apart."""
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng([seed, upright])
    for number in range(1, count + 1):
        stripes = np.mgrid[: size[0], : size[1]][int(upright)] // 5 % 2 * 150
        pixels = (stripes + rng.integers(0, 60, size)).astype(np.uint8)
        Image.fromarray(pixels).save(folder / f"{number}{suffix}")
    return folder


def figure_scene(seed, size=(200, 260), heights=(90,)):
    """A cluttered scene with a drawn figure of each height, and their boxes."""
    rng = random.Random(seed)
    picture, boxes = draw_background(rng, size[1], size[0]), []
    for slot, height in enumerate(heights):
        x = (slot + rng.uniform(0.4, 0.6)) * size[1] / len(heights)
        top = rng.uniform(5, size[0] - height - 5)
        draw_figure(rng, picture, x, top, height)
        boxes.append([x - 0.2 * height, top, x + 0.2 * height, top + height])
    return from_pil(picture), boxes


def bin_photo(seed, depths=(), tilt=0, zoom=1, post=False):
    """Blue bins, 2 wide by 3 high, among other colours; and their mask."""
    rng, size = random.Random(seed), (round(400 * zoom), round(300 * zoom))
    picture = Image.new("RGB", size, (170, 160, 150))
    for _ in range(25):
        x, y = rng.uniform(0, size[0]), rng.uniform(0, size[1])
        colour = rng.randint(60, 230), rng.randint(60, 200), rng.randint(20, 70)
        ImageDraw.Draw(picture).ellipse((x, y, x + 50 * zoom, y + 30 * zoom), colour)
    mask = Image.new("L", size)
    for slot, depth in enumerate(depths):
        solid = Image.new("L", (round(200 * zoom / depth), round(300 * zoom / depth)), 255)
        solid = solid.rotate(tilt, expand=True)
        x, y = round((slot + 0.5) * size[0] / len(depths)), size[1] // 2
        mask.paste(solid, (x - solid.width // 2, y - solid.height // 2))
        if post:
            ImageDraw.Draw(mask).line((x, 0, x, size[1]), 0, width=round(8 * zoom))
    picture.paste((20, 60, rng.randint(170, 220)), mask=mask)
    grain = np.random.default_rng(seed).integers(-6, 7, (3, size[1], size[0]))
    return (from_pil(picture) + torch.from_numpy(grain)).clamp(0, 255).byte(), np.array(mask) > 0


def write_bins(root):
    """`images/N.png` shows a bin N metres away."""
    for folder in "images", "masks":
        (root / folder).mkdir(parents=True)
    for depth in range(2, 8):
        photo, mask = bin_photo(depth, [depth])
        to_pil(photo).save(root / f"images/{depth}.png")
        Image.fromarray(mask).save(root / f"masks/{depth}.png")
    rows = [f"{depth}.png,{depth}\n" for depth in range(2, 8)]
    (root / "distances.csv").write_text("".join(["image,metres\n", *rows]))
    return root


def shape_scene(seed, kinds, size=(160, 200), sides=(26, 44)):
    """A red "ring" or a blue "cross" for each of `kinds`, on noise; and their boxes."""
    rng = random.Random(seed)
    picture, boxes = to_pil(noise(3, *size, seed=seed) // 8 + rng.randint(130, 200)), []
    pen, room = ImageDraw.Draw(picture), size[1] / max(len(kinds), 1)
    for slot, kind in enumerate(kinds):
        side = rng.uniform(*sides)
        x, y = slot * room + rng.uniform(0, room - side), rng.uniform(0, size[0] - side)
        boxes.append([x, y, x + side, y + side])
        if kind == "ring":
            pen.ellipse(boxes[-1], outline=(200, 30, 30), width=round(side / 5))
        else:
            pen.rectangle((x, y + 0.4 * side, x + side, y + 0.6 * side), (30, 30, 200))
            pen.rectangle((x + 0.4 * side, y, x + 0.6 * side, y + side), (30, 30, 200))
    return from_pil(picture), boxes


def patchwork(rng, height, width, channels):
    """A uint8 array with a piece of a photo, noise, flat patches and saturated ones."""
    from skimage.data import astronaut

    photo = np.dstack([astronaut(), astronaut()[::-1]])[100 : 100 + height, 150 : 150 + width]
    pixels = photo[..., : channels or 1].copy()
    for kind in range(6):
        y, x = rng.integers(height), rng.integers(width)
        patch = pixels[y : y + height // 3, x : x + width // 3]
        noise = rng.integers(0, 256, patch.shape)
        patch[:] = [noise, noise // 128 * 255, rng.integers(0, 256, patch.shape[2]), 255, 0, 77][
            kind
        ]
    return pixels if channels else pixels[..., 0]


def write_video(path, images, times=None, codec="libx264", turn=0, mirror=False, **options):
    """From uint8 C x H x W images, ten a second unless `times` says otherwise."""
    av = pytest.importorskip("av", reason="the video extra is not installed")
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, rate=10, options={"g": "5"})
        stream.codec_context.height, stream.codec_context.width = images[0].shape[1:]
        if times:
            stream.time_base = stream.codec_context.time_base = Fraction(1, 1000)
        if turn or mirror:
            stream.set_display_rotation(turn, hflip=mirror)
        for number, image in enumerate(images):
            frame = av.VideoFrame.from_image(to_pil(image).convert("RGB"))
            if times:
                frame.pts, frame.time_base = round(1000 * times[number]), Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def write_deep_video(path, frames):
    """Losslessly, from H x W uint16 arrays."""
    av = pytest.importorskip("av", reason="the video extra is not installed")
    height, width = frames[0].shape
    with av.open(str(path), "w") as container:
        stream = container.add_stream("ffv1", 10, width=width, height=height, pix_fmt="gray16le")
        for levels in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(levels, "gray16le")))
        container.mux(stream.encode())
    return path


def portrait(shift=0):
    """200 x 320, with one face, which is `shift` pixels further right."""
    from skimage.data import astronaut

    return from_pil(Image.fromarray(astronaut()[:200, 80 - shift : 400 - shift]))
