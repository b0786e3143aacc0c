"""Pictures in the forms that a browser takes."""

import base64
import io
from typing import Any

from PIL import Image

from hoglbp_torch.task.model import Explanation

MEDIA_TYPE = "image/jpeg"


def encoded(picture: Image.Image) -> bytes:
    """JPEG is many times quicker to write than PNG."""
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=92, subsampling=0)
    return file.getvalue()


def data_address(picture: Image.Image) -> str:
    return f"data:{MEDIA_TYPE};base64,{base64.b64encode(encoded(picture)).decode()}"


def as_groups(explanation: Explanation) -> list[dict[str, Any]]:
    return [
        {
            "title": title,
            "pictures": [[text, data_address(each)] for text, each in pictures.items()],
        }
        for title, pictures in explanation.items()
    ]
