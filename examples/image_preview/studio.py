"""A scripted provider whose tools return media in the forms that real ones do."""

import asyncio
import base64
import colorsys
import io
import math
import random
import struct
import wave
from collections.abc import AsyncIterator, Callable
from typing import Any

from django.core.files.base import ContentFile
from PIL import Image, ImageDraw, ImageFilter, ImageOps

from django_aiui.providers import BaseProvider, RunEvent


def paint(prompt: str) -> Image.Image:
    """Hills under a sun. Each prompt has a picture of its own."""
    dice = random.Random(prompt)
    hue = dice.random()

    def shade(light: float) -> tuple[int, ...]:
        return tuple(round(255 * part) for part in colorsys.hls_to_rgb(hue, light, 0.5))

    image = Image.new("RGB", (1600, 1000), shade(0.88))
    draw = ImageDraw.Draw(image)
    draw.circle((dice.randint(300, 1300), 260), 110, fill="#ffd166")
    for row in range(5):
        phase, length = dice.uniform(0, 6), dice.uniform(120, 260)
        ridge = [(x, 420 + 110 * row + 60 * math.sin(x / length + phase)) for x in range(1601)]
        draw.polygon([*ridge, (1600, 1000), (0, 1000)], fill=shade(0.7 - 0.13 * row))
    return image


def as_base64(image: Image.Image) -> str:
    image.save(buffer := io.BytesIO(), "PNG")
    return base64.b64encode(buffer.getvalue()).decode()


def generate_image(prompt: str) -> dict[str, Any]:
    """The answer of an OpenAI-style image API."""
    return {"data": [{"b64_json": as_base64(paint(prompt)), "revised_prompt": prompt}]}


def make_files(prompt: str) -> dict[str, Any]:
    """A PDF as bytes, sound in a buffer, a Django file, and an element written out."""
    image = paint(prompt)
    image.save(poster := io.BytesIO(), "PDF")
    with wave.open(chime := io.BytesIO(), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        levels = (9000 * math.sin(n * 0.35) * math.exp(-n / 4000) for n in range(16_000))
        sound.writeframes(b"".join(struct.pack("<h", round(level)) for level in levels))
    rows = [f"{count},{red},{green},{blue}\n" for count, (red, green, blue) in image.getcolors()]
    return {
        "poster": poster.getvalue(),
        "chime": chime,
        "palette": ContentFile("".join(["pixels,red,green,blue\n", *rows]), name="palette.csv"),
        "source": {"type": "code", "language": "python", "content": f"paint({prompt!r}).show()"},
    }


def trace_edges(photo: bytes) -> Image.Image:
    """A PIL image, as it is."""
    return ImageOps.invert(
        Image.open(io.BytesIO(photo)).convert("L").filter(ImageFilter.FIND_EDGES)
    )


async def call(tool: Callable[[Any], Any], given: Any, **shown: Any) -> AsyncIterator[RunEvent]:
    yield RunEvent.tool_started(tool.__name__, shown)
    yield RunEvent.tool_completed(tool.__name__, await asyncio.to_thread(tool, given))


async def drafts(prompt: str) -> AsyncIterator[RunEvent]:
    """The chunks of a streamed image, each of which replaces the one before."""
    image = await asyncio.to_thread(paint, prompt)
    for blur in (60, 25, 8, 0):
        sharper = await asyncio.to_thread(image.filter, ImageFilter.GaussianBlur(blur))
        kind = "image_generation.partial_image" if blur else "image_generation.completed"
        payload = await asyncio.to_thread(as_base64, sharper)
        yield RunEvent.element({"type": kind, "b64_json": payload, "revised_prompt": prompt})
        await asyncio.sleep(0.5 if blur else 0)


class Studio(BaseProvider):
    starters = ("Paint the hills at dawn", "Paint the dunes slowly", "Make some files")

    async def run(self, message: str, **context: Any) -> AsyncIterator[RunEvent]:
        photos = [file for file in context["attachments"] if file.kind == "image"]
        if photos:
            picture, _content_type = await photos[0].picture()
            events = call(trace_edges, picture, photo=photos[0].filename)
        elif "slowly" in message.lower():
            events = drafts(message)
        else:
            tool = make_files if "files" in message.lower() else generate_image
            events = call(tool, message, prompt=message)
        async for event in events:
            yield event
        yield RunEvent.text("I am scripted. Say **slowly** or **files**, or attach a photo.")
