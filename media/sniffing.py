"""Finds a file's type from its bytes. A name only chooses among the kinds of text or of zip."""

import io
import mimetypes
import re
import zipfile
from pathlib import PurePosixPath

from django.utils.translation import gettext as _

from django_aiui.media.limits import MediaError

UNKNOWN = "application/octet-stream"
PDF = "application/pdf"
SVG = "image/svg+xml"
DOCX = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
PPTX = "application/vnd.openxmlformats-officedocument.presentationml.presentation"
XLS = "application/vnd.ms-excel"
ODS = "application/vnd.oasis.opendocument.spreadsheet"
ZIP = "application/zip"
OLE = "application/x-ole-storage"

# These decide what a browser may show inline, so each is strict enough that no text matches it.
_SIGNATURES = {
    "image/png": rb"\x89PNG",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    "image/bmp": rb"BM....\0\0\0\0..\0\0[\x0c\x28\x38\x6c\x7c]\0",
    "image/tiff": rb"II\*\0.{3}[\0-\x08]|MM\0\*",
    "image/x-icon": rb"\0\0\x01\0[\x01-\x20]\0",
    "image/avif": rb"\0...ftyp(avi[fs]|mif1.{4,20}avif)",
    "image/heic": rb"\0...ftyp(hei[cxms]|hev[cx]|m[is]f1)",
    "audio/mp4": rb"\0...ftypM4[AB]",
    "video/quicktime": rb"\0...ftypqt",
    "video/mp4": rb"\0...ftyp",
    "video/webm": rb"\x1a\x45\xdf\xa3",
    "video/ogg": rb"OggS\0.{23}\x80theora",
    "audio/ogg": rb"OggS\0",
    "audio/wav": rb"RIFF....WAVE",
    "audio/flac": rb"fLaC[\0\x80]",
    "audio/mpeg": rb"ID3[\x02-\x04]\0|\xff[\xfb\xfa\xf3\xf2\xe3]",
    "audio/aac": rb"\xff[\xf1\xf9]",
    PDF: rb"(\xef\xbb\xbf)?\s*%PDF-\d",
    SVG: rb"(\xef\xbb\xbf)?\s*"
    rb"(?>(<\?.*?\?>|<!--.*?-->|<!DOCTYPE svg[^>[]*(\[.*?\])?>)\s*)*+<svg[\s>]",
    ZIP: rb"PK\x03\x04",
    OLE: rb"\xd0\xcf\x11\xe0",
    "application/gzip": rb"\x1f\x8b\x08",
}
_PATTERNS = {name: re.compile(pattern, re.DOTALL) for name, pattern in _SIGNATURES.items()}
_ZIP_MEMBERS = {DOCX: "word/document", XLSX: "xl/workbook", PPTX: "ppt/presentation"}
# Terminal codes and field separators, for which chardet would take a log or an export as binary.
_TEXT_CONTROLS = re.compile(rb"[\x01\x07\x08\x1a\x1c-\x1f]|\x1b(?=[\[\]]|\(B\x1b\[)")
_PROGRAM = re.compile(
    rb"\x7fELF|MZ.{0,60}\0\0|\xfe\xed\xfa[\xce\xcf]|[\xce\xcf]\xfa\xed\xfe|\xca\xfe\xba\xbe",
    re.DOTALL,
)
_PROGRAM_SUFFIXES = {".exe", ".dll", ".msi", ".scr", ".jar", ".apk", ".dmg", ".deb", ".rpm"}
_TEXT_TYPES = {
    ".csv": "text/csv",
    ".tsv": "text/tab-separated-values",
    ".json": "application/json",
    ".md": "text/markdown",
    ".html": "text/html",
    ".py": "text/x-python",
}
_SUFFIXES = {
    **{content_type: suffix for suffix, content_type in _TEXT_TYPES.items()},
    DOCX: ".docx",
    XLSX: ".xlsx",
    PPTX: ".pptx",
    "image/webp": ".webp",
    "audio/wav": ".wav",
}


def signature_type(data: bytes) -> str | None:
    head = data[:4096]
    return next((name for name, pattern in _PATTERNS.items() if pattern.match(head)), None)


def sniff(data: bytes, name: str) -> str:
    """The MIME type of a file that may be kept."""
    suffix = PurePosixPath(name).suffix.lower()
    if _PROGRAM.match(data) or suffix in _PROGRAM_SUFFIXES:
        raise MediaError(_("Executable files are not accepted."), "unsupported")
    found = signature_type(data)
    if found == ZIP:
        return _zip_type(data)
    if found == OLE and suffix == ".xls":
        return XLS
    if found:
        return found
    return UNKNOWN if encoding_of(data[:4096]) is None else _TEXT_TYPES.get(suffix, "text/plain")


def _zip_type(data: bytes) -> str:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            names = archive.namelist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return ZIP
    for kind, start in _ZIP_MEMBERS.items():
        if any(name.startswith(start) for name in names):
            return kind
    return ODS if "content.xml" in names and ODS.encode() in data[:200] else ZIP


def is_text(content_type: str) -> bool:
    return content_type.startswith("text/") or content_type in ("application/json", SVG)


def encoding_of(data: bytes) -> str | None:
    """None if `data` is not text."""
    import chardet

    era = chardet.EncodingEra.MODERN_WEB
    sample = _TEXT_CONTROLS.sub(b" ", data)
    guess = chardet.detect(sample, encoding_era=era, max_bytes=len(data), prefer_superset=True)
    return guess["encoding"]


def suffix_for(content_type: str) -> str:
    return _SUFFIXES.get(content_type) or mimetypes.guess_extension(content_type) or ""
