"""Measures and scales raster images."""

import io
import re
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from django.utils.translation import gettext as _

from django_aiui.media import limits
from django_aiui.media.limits import MediaError

if TYPE_CHECKING:
    from PIL.Image import Image

FORMATS = {
    "image/png": "PNG",
    "image/jpeg": "JPEG",
    "image/gif": "GIF",
    "image/webp": "WEBP",
    "image/avif": "AVIF",
    "image/bmp": "BMP",
    "image/x-icon": "ICO",
    "image/tiff": "TIFF",
    "image/heic": "HEIF",
}
"""The format is always named to Pillow, since some of its other readers start outside programs."""

NOT_FOR_BROWSERS = ("image/tiff", "image/heic")
PREVIEW_SIDE = 1280
PREVIEW_FROM_BYTES = 300 * 1024
PICTURE_SIDE = 1568
PICTURE_PNG_BYTES = limits.MB
_ORIENTATION = 0x0112
# A small file can hold 400 MB of pixels, and each request has a thread of its own.
_decoding = threading.BoundedSemaphore(2)


@dataclass(frozen=True)
class Measured:
    width: int
    height: int
    """Both as shown, after any EXIF rotation."""
    needs_preview: bool


def measure(data: bytes, content_type: str, *, thorough: bool = False) -> Measured:
    """Check that an image is whole. Unless `thorough`, it is decoded only if it may be cut."""
    with _opened(data, content_type) as image:
        width, height = image.size
        # To look for EXIF data that is not in the header, the PNG reader decodes every pixel.
        has_exif = image.format != "PNG" or "exif" in image.info
        orientation = image.getexif().get(_ORIENTATION, 1) if has_exif else 1
        if orientation in (5, 6, 7, 8) and image.format != "TIFF":
            width, height = height, width
        animated = image.format != "MPO" and getattr(image, "is_animated", False)
        large = len(data) > PREVIEW_FROM_BYTES or max(width, height) > PREVIEW_SIDE
        if image.format == "PNG" and not thorough:
            image.verify()
        elif thorough or not (image.format == "WEBP" or data.endswith(b"\xff\xd9")):
            image.draft(None, (1, 1))
            with _decoding:
                image.load()
    unsupported = content_type in NOT_FOR_BROWSERS
    return Measured(width, height, unsupported or (not animated and (large or orientation != 1)))


def svg_size(data: bytes) -> tuple[int, int] | tuple[None, None]:
    """The size that a drawing asks for, if it does."""
    tag = data[:8192].partition(b"<svg")[2].partition(b">")[0].decode("latin-1")
    number = r"(\d{1,6}(?:\.\d*)?)"
    sides = [re.search(rf"\s{side}=.{number}(px|pt)?[\"']", tag) for side in ("width", "height")]
    if sides[0] and sides[1]:
        width, height = (float(s[1]) * (4 / 3 if s[2] == "pt" else 1) for s in sides if s)
    elif box := re.search(rf"viewBox=.(?:[-\d.]+[\s,]+){{2}}{number}[\s,]+{number}", tag):
        width, height = float(box[1]), float(box[2])
    else:
        return None, None
    return round(width), round(height)


def preview(data: bytes, content_type: str) -> bytes:
    """A small WebP for the page."""
    return _encoded(_scaled(data, content_type, PREVIEW_SIDE), "WEBP", quality=80, method=2)


def picture(data: bytes, content_type: str) -> bytes:
    """A JPEG or PNG for a model. Drawings and screenshots stay sharp unless that is costly."""
    from PIL import Image

    image = _scaled(data, content_type, PICTURE_SIDE)
    if image.mode == "RGBA":
        # Model servers drop the alpha channel, which would leave dark text on black.
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    if content_type not in ("image/jpeg", "image/heic"):
        sharp = _encoded(image, "PNG", compress_level=3)
        if len(sharp) <= PICTURE_PNG_BYTES:
            return sharp
    return _encoded(image, "JPEG", quality=85)


def as_png(image: "Image") -> bytes:
    _check_pixels(image.width * image.height)
    fits = image.mode in ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")
    return _encoded(image if fits else _in_rgb(image), "PNG", compress_level=3)


@contextmanager
def _opened(data: bytes, content_type: str) -> Iterator["Image"]:
    from PIL import Image

    if content_type == "image/heic":
        import pi_heif

        pi_heif.register_heif_opener()
    try:
        image = Image.open(io.BytesIO(data), formats=[FORMATS[content_type]])
        _check_pixels(image.width * image.height)
        yield image
    except Image.DecompressionBombError:
        raise _too_many_pixels() from None
    except (
        OSError,
        SyntaxError,
        ValueError,
        EOFError,
        LookupError,
        RuntimeError,
        struct.error,
    ) as error:
        raise MediaError(_("The image is cut short or damaged.")) from error


def _check_pixels(count: int) -> None:
    if count > limits.PIXELS:
        raise _too_many_pixels()


def _too_many_pixels() -> MediaError:
    message = _("The image is larger than the limit of %(limit)d megapixels.")
    return MediaError(message % {"limit": limits.PIXELS // 1_000_000}, "too_large")


def _scaled(data: bytes, content_type: str, side: int) -> "Image":
    """Upright, in sRGB, no larger than `side`, and with no metadata."""
    from PIL import ImageCms, ImageOps

    with _decoding, _opened(data, content_type) as original:
        original.draft(None, (side, side))
        profile = original.info.get("icc_profile") if original.mode in ("RGB", "RGBA") else None
        ImageOps.exif_transpose(original, in_place=True)
        image = _in_rgb(original)
        image.thumbnail((side, side))
        if profile:
            with suppress(ImageCms.PyCMSError):
                srgb = ImageCms.createProfile("sRGB")
                image = ImageCms.profileToProfile(image, io.BytesIO(profile), srgb) or image
    image.info = {}
    return image


def _in_rgb(image: "Image") -> "Image":
    if image.mode.startswith("I;16"):
        # Converted directly, every level above 255 would be white.
        image = image.convert("I").point(lambda level: level / 256)
    mode = "RGBA" if image.has_transparency_data else "RGB"
    image.load()
    return image if image.mode == mode else image.convert(mode)


def _encoded(image: "Image", format: str, **options: int) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()
