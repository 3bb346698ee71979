"""Elements and uploads, as frames and history hold them."""

from typing import Literal, NotRequired, Required

from typing_extensions import TypedDict

ElementType = Literal["image", "pdf", "video", "audio", "file", "code"]


class Element(TypedDict, total=False):
    id: Required[str]
    type: Required[ElementType]
    name: str
    display: Literal["inline", "side", "page"]
    url: str
    alt: str
    width: int
    height: int
    controls: bool
    autoplay: bool
    loop: bool
    size: int
    mime_type: str
    content: str
    language: str
    attachment_id: str
    """Set when `url` serves a stored file."""
    preview_url: str
    """A small WebP of a large image."""
    pending: bool
    """`url` is being copied into storage and may answer only once, so leave it alone."""
    partial: bool
    """A draft of an image, which a later element of the same `id` replaces."""
    on_click: bool
    """The model chose this URL's host, so nothing may request it until the user clicks."""
    error: str
    """Why there is nothing to show."""


class FileInfo(TypedDict):
    """An upload."""

    id: str
    filename: str
    content_type: str
    size: int
    url: str
    kind: Literal["image", "text", "other"]
    """How it reaches a model."""
    note: str
    """Why a model gets less than the whole file, if it does."""
    preview_url: NotRequired[str]
    width: NotRequired[int]
    height: NotRequired[int]
