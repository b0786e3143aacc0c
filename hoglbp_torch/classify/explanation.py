"""Pictures of why a classifier decides: its features, its evidence, and similar images."""

from collections.abc import Sequence
from contextlib import suppress

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from hoglbp_torch.classify.encoder import Encoder
from hoglbp_torch.classify.network import Network
from hoglbp_torch.classify.verdict import Verdict
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data.convert import to_pil
from hoglbp_torch.data.dataset import Dataset, file_digest
from hoglbp_torch.data.images import read_picture
from hoglbp_torch.features.resize import resize
from hoglbp_torch.pictures import drawing
from hoglbp_torch.pictures.feature_pictures import feature_pictures

_FOR, _AGAINST = (255, 140, 0), (30, 110, 255)


def what_it_sees(
    network: Network, crop: Tensor, classes: Sequence, result: Verdict
) -> dict[str, Image.Image]:
    """With the evidence for the better of its two best classes, or for the positive one."""
    seen = feature_pictures(crop, network.features)
    rivals = [classes.index(match["label"]) for match in result.get("matches", [])[:2]] or [1, 0]
    caption = f"orange speaks for {classes[rivals[0]]}, blue for {classes[rivals[1]]}"
    return seen | {caption: evidence_picture(network, crop, seen["image"].size, rivals)}


def examples(result: Verdict, data: Dataset | None, most: int = 10) -> dict[str, Image.Image]:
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
                found[path.name] = read_picture(path, drawing.thumbnail)
    return found


def beside_examples(image: Tensor, result: Verdict, data: Dataset | None) -> Image.Image:
    similar = examples(result, data)
    if not similar:
        return result.draw(image)
    lines = ["query", result.as_table()[0]]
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
        """Soft, since a hard edge would itself be a feature."""
        offsets = (torch.arange(length) + 0.5) * count / length - torch.arange(count)[:, None] - 0.5
        return (2 - 2 * offsets.abs()).clamp(0, 1)

    masks = torch.einsum("ry,cx->rcyx", windows(rows, height), windows(columns, width))
    hidden = crop.float().lerp(blurred.float(), masks.view(-1, 1, height, width)).round().byte()
    device = next((each.device for each in network.state_dict().values()), crop.device)
    margins = network.margins(torch.cat([crop[None], hidden]).to(device)).cpu()
    odds = margins[:, 0] if margins.shape[1] == 1 else margins[:, rivals[0]] - margins[:, rivals[1]]
    return (odds[0] - odds[1:]).view(rows, columns)


def evidence_picture(
    network: Network, crop: Tensor, size: tuple[int, int], rivals: Sequence[int]
) -> Image.Image:
    """The crop in grey, tinted orange where it speaks for the first rival, and else blue."""
    pushes = evidence(network, crop, rivals)
    pushes = pushes / pushes.abs().max().clamp(min=1e-6)
    pushes = functional.interpolate(pushes[None, None], size[::-1], mode="bilinear")[0, 0]
    picture = to_pil(crop).convert("L").resize(size, Image.Resampling.BICUBIC).convert("RGB")
    for colour, strength in (_FOR, pushes), (_AGAINST, -pushes):
        picture.paste(
            colour, mask=Image.fromarray((strength.clamp(0, 1) ** 0.7 * 220).byte().numpy())
        )
    return picture
