"""Small pictures of the images in records."""

import base64
import io
import warnings
from typing import Any

SIDE = 160
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF")


def picture_of(value: object) -> dict[str, Any] | None:
    """For an image's bytes, or the `Image` of `datasets`: what it is in words, and a thumbnail as a URL."""
    data = value.get("bytes") if isinstance(value, dict) else value
    if not isinstance(data, bytes):
        return None
    from PIL import Image, ImageOps

    try:
        with warnings.catch_warnings(action="error", category=Image.DecompressionBombWarning):
            image = Image.open(io.BytesIO(data), formats=_FORMATS)
        text = f"{image.format}, {image.width:,} × {image.height:,} pixels, {len(data):,} bytes"
        image.thumbnail((2 * SIDE, 2 * SIDE))  # sharp on a dense screen
        small = ImageOps.exif_transpose(image).convert("RGBA")
    except Exception:  # a damaged image fails in its decoder's own way, and is then shown as bytes
        return None
    small.info.clear()  # such as where a photograph was taken
    small.save(file := io.BytesIO(), "WEBP")
    return {"text": text, "thumbnail": f"data:image/webp;base64,{base64.b64encode(file.getvalue()).decode()}"}
