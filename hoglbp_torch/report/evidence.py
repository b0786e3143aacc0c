"""Which regions of a crop push a two-class decision each way."""

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from hoglbp_torch.convert import to_pil
from hoglbp_torch.features.resize import resize
from hoglbp_torch.models.classifier import Classifier

_FOR, _AGAINST = (255, 140, 0), (30, 110, 255)


@torch.no_grad()
def evidence(model: Classifier, crop: Tensor) -> Tensor:
    """Rows x columns: how far the last class's log odds fall when each region is blurred away.

    Asking the model itself makes this true of any feature and any learner.
    """
    height, width = crop.shape[1:]
    side = max(height, width) / (5 if "bow" in model.features else 12)  # words cost far more
    rows, columns = max(round(height / side), 1), max(round(width / side), 1)
    blurred = resize(resize(crop, (max(rows // 2, 1), max(columns // 2, 1))), (height, width))

    def windows(count: int, length: int) -> Tensor:
        """Soft, since a hard edge would itself be a feature."""
        offsets = (torch.arange(length) + 0.5) * count / length - torch.arange(count)[:, None] - 0.5
        return (2 - 2 * offsets.abs()).clamp(0, 1)

    masks = torch.einsum("ry,cx->rcyx", windows(rows, height), windows(columns, width))
    hidden = crop.float().lerp(blurred.float(), masks.view(-1, 1, height, width)).round().byte()
    vectors = model.features(torch.cat([crop[None], hidden]).to(model.device))
    odds = model.outputs(vectors)[:, -1].logit(eps=1e-7).cpu()
    return (odds[0] - odds[1:]).view(rows, columns)


def evidence_picture(model: Classifier, crop: Tensor, size: tuple[int, int]) -> Image.Image:
    """The crop in grey, tinted orange where it speaks for the last class and blue against."""
    pushes = evidence(model, crop)
    pushes = pushes / pushes.abs().max().clamp(min=1e-3)
    pushes = functional.interpolate(pushes[None, None], size[::-1], mode="bilinear")[0, 0]
    picture = to_pil(crop).convert("L").resize(size, Image.Resampling.BICUBIC).convert("RGB")
    for colour, strength in (_FOR, pushes), (_AGAINST, -pushes):
        picture.paste(
            colour, mask=Image.fromarray((strength.clamp(0, 1) ** 0.7 * 220).byte().numpy())
        )
    return picture
