"""Pictures of why a classifier decides: its features, its evidence, and similar images."""

from collections.abc import Sequence
from contextlib import suppress

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from hoglbp_torch.classify.encoders import Encoder
from hoglbp_torch.classify.network import Network
from hoglbp_torch.classify.verdict import Verdict
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data.dataset import Dataset, file_digest
from hoglbp_torch.data.images import read_picture, to_pil
from hoglbp_torch.data.pixel_range import Scale
from hoglbp_torch.features.resize import resize
from hoglbp_torch.pictures import drawing
from hoglbp_torch.pictures.feature_pictures import feature_pictures

_FOR, _AGAINST = (255, 140, 0), (30, 110, 255)


def what_it_sees(
    network: Network, crop: Tensor, classes: Sequence, result: Verdict
) -> dict[str, Image.Image]:
    """Pictures of the features, and of the evidence for the best class against the next."""
    pictures = feature_pictures(crop, network.features)
    rivals = [1, 0]  # the positive class comes second
    if "matches" in result:
        rivals = [classes.index(match["label"]) for match in result["matches"][:2]]
    caption = f"orange speaks for {classes[rivals[0]]}, blue for {classes[rivals[1]]}"
    pictures[caption] = evidence_picture(network, crop, pictures["image"].size, rivals)
    return pictures


def examples(
    result: Verdict, data: Dataset | None, scale: Scale, most: int = 10
) -> dict[str, Image.Image]:
    """Training images of the matched class, spread through its files, by name."""
    if "matches" not in result or not data:
        return {}
    known = zip(data.train, data.trained_on, strict=False)
    own = [(sample.path, digest) for sample, digest in known if sample.label == result["label"]]
    found = {}
    for path, digest in own[:: len(own) // (most + 1) + 1]:
        # They only illustrate, so one that has gone, or is now another photo, is left out.
        with suppress(InputError, OSError):
            if file_digest(path) == digest:
                found[path.name] = read_picture(path, drawing.thumbnail, scale)
    return found


def beside_examples(
    image: Tensor, result: Verdict, data: Dataset | None, scale: Scale
) -> Image.Image:
    similar = examples(result, data, scale)
    if not similar:
        return result.draw(image)
    lines = ["query", *result.caption]
    query = drawing.captioned(drawing.fitted(to_pil(image), 320), lines, drawing.ACCENT)
    cards = [
        drawing.captioned(each, [drawing.shortened(name, 20)]) for name, each in similar.items()
    ]
    return drawing.beside(query, drawing.sheet(cards, columns=5))


@torch.no_grad()
def evidence(network: Network, crop: Tensor, rivals: Sequence[int] = (1, 0)) -> Tensor:
    """Rows x columns: how far one class's lead over another falls when a region is blurred away.

    Asking the model itself makes this true of any feature and any learner.
    """
    height, width = crop.shape[1:]
    has_words = any(isinstance(layer, Encoder) for layer in network.features.modules())
    side = max(height, width) / (5 if has_words else 12)  # words cost far more
    rows, columns = max(round(height / side), 1), max(round(width / side), 1)
    blurred = resize(resize(crop, (max(rows // 2, 1), max(columns // 2, 1))), (height, width))

    def windows(count: int, length: int) -> Tensor:
        """A weight for each region and pixel. They are soft, since a hard edge is a feature."""
        offsets = (torch.arange(length) + 0.5) * count / length - torch.arange(count)[:, None] - 0.5
        return (2 - 2 * offsets.abs()).clamp(0, 1)

    masks = torch.einsum("ry,cx->rcyx", windows(rows, height), windows(columns, width))
    hidden = crop.float().lerp(blurred.float(), masks.view(-1, 1, height, width)).round().byte()
    device = next((each.device for each in network.state_dict().values()), crop.device)
    margins = network.raw_scores(torch.cat([crop[None], hidden]).to(device)).cpu()
    lead = margins[:, 0] if margins.shape[1] == 1 else margins[:, rivals[0]] - margins[:, rivals[1]]
    return (lead[0] - lead[1:]).view(rows, columns)


def evidence_picture(
    network: Network, crop: Tensor, size: tuple[int, int], rivals: Sequence[int]
) -> Image.Image:
    """The crop in grey, tinted orange where it speaks for the first rival, and blue elsewhere."""
    strengths = evidence(network, crop, rivals)
    strengths = strengths / strengths.abs().max().clamp(min=1e-6)
    strengths = functional.interpolate(strengths[None, None], size[::-1], mode="bilinear")[0, 0]
    picture = to_pil(crop).convert("L").resize(size, Image.Resampling.BICUBIC).convert("RGB")
    for colour, strength in (_FOR, strengths), (_AGAINST, -strengths):
        opacity = (strength.clamp(0, 1) ** 0.7 * 220).byte()
        picture.paste(colour, mask=Image.fromarray(opacity.numpy()))
    return picture
