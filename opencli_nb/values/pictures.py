"""Figures and images as pictures of a size and format that the model takes."""

import base64
import io
import sys
from pathlib import Path
from typing import Any, NamedTuple

from opencli_nb.conversation.model import Image
from opencli_nb.errors import OpencliError

LONGEST_SIDE = 1568  # pixels; the API scales anything larger down
MAX_BYTES = 500_000  # Claude Code recompresses larger pictures, and the chip would differ
FIGURE_DPI = 100
_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".tif", ".tiff")


class Picture(NamedTuple):
    kind: str
    image: Image


def picture_of(value: Any) -> Picture | None:
    """None if `value` is not something to look at."""
    if figure := figure_of(value):
        drawn = io.BytesIO()
        figure.savefig(drawn, format="png", dpi=FIGURE_DPI, bbox_inches="tight")
        return Picture("figure", _fitted(drawn.getvalue()))
    source = _image_source(value)
    if source is None:
        return None
    try:
        return Picture("image", _fitted(source))
    except Exception as error:  # Pillow's decoders raise many kinds
        raise OpencliError(
            f"The picture cannot be read ({type(error).__name__}). Use PNG, JPEG, GIF or WebP."
        ) from error


def figure_of(value: Any) -> Any:
    """The Matplotlib figure of a figure, of axes or an array of them, or of a seaborn grid."""
    if "matplotlib.figure" not in sys.modules:
        return None
    if type(value).__name__ == "ndarray" and value.dtype == object and value.size:
        value = value.flat[0]
    modules = [kind.__module__ for kind in type(value).__mro__]
    if not any(module.startswith(("matplotlib.", "seaborn.")) for module in modules):
        return None
    figure = getattr(value, "figure", None)
    return figure if hasattr(figure, "savefig") else None


def _image_source(value: Any) -> Any:
    if isinstance(value, Image):
        return value.data
    if isinstance(value, Path):
        return value if value.suffix.lower() in _SUFFIXES and value.is_file() else None
    if isinstance(value, getattr(sys.modules.get("PIL.Image"), "Image", ())):
        return value
    for method in ("_repr_png_", "_repr_jpeg_"):
        shown = hasattr(type(value), method) and getattr(value, method)()
        if shown:
            return shown[0] if isinstance(shown, tuple) else shown
    return None


def _fitted(source: Any) -> Image:
    """Encoded afresh, which also leaves out metadata such as where a photo was taken."""
    from PIL import Image as pillow
    from PIL import ImageOps

    if isinstance(source, str):
        source = base64.b64decode(source)
    if isinstance(source, pillow.Image):
        picture = ImageOps.exif_transpose(source)
    else:
        file = source if isinstance(source, Path) else io.BytesIO(source)
        with pillow.open(file) as opened:
            opened.draft(None, (LONGEST_SIDE, LONGEST_SIDE))
            picture = ImageOps.exif_transpose(opened)
    if picture.mode.startswith(("I", "F")):  # converting would clip deep greys to white
        picture = picture.convert("F")
        low, high = map(float, picture.getextrema())  # type: ignore[arg-type]
        scale = 255 / ((high - low) or 1)
        picture = picture.point(lambda level: (level - low) * scale)
    picture = picture.convert("RGBA" if picture.has_transparency_data else "RGB")
    picture.thumbnail((LONGEST_SIDE, LONGEST_SIDE), pillow.Resampling.BILINEAR)
    flat = pillow.new("RGB", picture.size, "white")
    flat.paste(picture, mask=picture if picture.mode == "RGBA" else None)
    photo = flat.getcolors(20_000) is None
    attempts = [("jpeg", quality) for quality in (85, 60, 30, 10)]
    for form, quality in attempts if photo else [("png", 0), *attempts]:
        encoded = io.BytesIO()
        flat.save(encoded, form, quality=quality)
        if encoded.tell() <= MAX_BYTES:
            break
    return Image(f"image/{form}", base64.b64encode(encoded.getvalue()).decode())
