"""Reads the text of a PDF or an office file, as a program of its own.

The parsers are native code that reads untrusted bytes: a few kilobytes of spreadsheet can ask
for gigabytes, and PDFium is not thread-safe. In a child process, a crash loses only one upload.
It takes the file on standard input and prints a `Reading` as JSON, and it needs no Django.
"""

import csv
import io
import json
import re
import sys
import zipfile
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from datetime import datetime, time
from typing import Any

_W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_R = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}"
_MARKS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_NOT_SHOWN = ("pPr", "lstStyle", "fld", "del", "moveFrom", "Fallback")
_UNCALCULATED = re.compile(rb'<c (?![^>]*t="str")[^>]*><f[ >][^<]*</f>(<v ?/>|<v></v>)?</c>')
_ERROR_CELL = re.compile(rb'<c [^>]*t="e"')
_CHARTS = ("chart", "diagramData")
_WORD_EXTRAS = ("header", "footer", "footnotes", "endnotes", "comments")


@dataclass
class Reading:
    text: str = ""
    locked: bool = False
    guessed_encoding: str = ""
    uncalculated: bool = False
    error_cells: bool = False
    unread_charts: bool = False
    blank_pages: list[int] = field(default_factory=list)


def _pdf(data: bytes, reading: Reading) -> Iterator[str]:
    import pypdfium2

    try:
        document = pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code != pypdfium2.raw.FPDF_ERR_PASSWORD:
            raise
        reading.locked = True
        return
    document.init_forms()
    for number, page in enumerate(document, 1):
        # Flattening makes what was typed into a form part of the page, once that is loaded again.
        if document.formenv and page.flatten() == pypdfium2.raw.FLATTEN_SUCCESS:
            page.close()
            page = document[number - 1]
        if text := page.get_textpage().get_text_bounded().strip():
            # PDFium marks a hyphen at the end of a line with a control character.
            yield f"[Page {number}]\n" + text.replace("\r\n", "\n").replace("\x02", "-") + "\n\n"
        else:
            reading.blank_pages.append(number)
        page.close()


def _word(data: bytes, reading: Reading) -> Iterator[str]:
    import docx
    from docx.oxml import parse_xml

    document = docx.Document(io.BytesIO(data))
    yield from map(_office_text, document.element.body)
    for link in document.part.rels.values():
        kind = link.reltype.rpartition("/")[2]
        reading.unread_charts |= kind in _CHARTS
        if kind in _WORD_EXTRAS and (
            text := _office_text(parse_xml(link.target_part.blob)).strip()
        ):
            yield f"\n[{kind.capitalize()}]\n{text}\n"


def _slides(data: bytes, reading: Reading) -> Iterator[str]:
    from docx.opc.package import OpcPackage
    from docx.oxml import parse_xml

    deck = OpcPackage.open(io.BytesIO(data)).main_document_part
    for number, entry in enumerate(parse_xml(deck.blob).iterfind("{*}sldIdLst/{*}sldId"), 1):
        slide = deck.related_parts[entry.get(f"{_R}id")]
        if text := _office_text(parse_xml(slide.blob)).strip():
            yield f"[Slide {number}]\n{text}\n\n"
        for link in slide.rels.values():
            kind = link.reltype.rpartition("/")[2]
            reading.unread_charts |= kind in _CHARTS
            if kind == "notesSlide" and (
                text := _office_text(parse_xml(link.target_part.blob)).strip()
            ):
                yield f"[Notes on slide {number}]\n{text}\n\n"


def _office_text(node: Any) -> str:
    """python-docx's own `text` leaves out tracked insertions, form fields and text boxes."""
    tag = str(node.tag).rpartition("}")[2]
    if tag == "t":
        return node.text or ""
    if tag in _MARKS or tag in _NOT_SHOWN:
        return _MARKS.get(tag, "")
    inner = "".join(map(_office_text, node))
    if tag == "p":
        listed = node.find(f"{_W}pPr/{_W}numPr") is not None
        return f"- {inner}\n" if listed else f"{inner}\n"
    if tag == "tc":
        span = node.find(f"{_W}tcPr/{_W}gridSpan")
        columns = 1 if span is None else min(int(span.get(f"{_W}val")), 64)
        return " " + " ".join(inner.split()).replace("|", "\\|") + " |" * columns
    return f"|{inner}\n" if tag == "tr" else inner


def _sheets(data: bytes, reading: Reading) -> Iterator[str]:
    from python_calamine import CalamineWorkbook

    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    for xml in _sheet_sources(data):
        # Both are read as empty cells. A workbook that a program wrote has no results in it yet.
        reading.uncalculated |= bool(_UNCALCULATED.search(xml))
        reading.error_cells |= bool(_ERROR_CELL.search(xml))
    for name in book.sheet_names:
        sheet = book.get_sheet_by_name(name)
        if not sheet.height:
            continue
        yield f"[Sheet: {name}]\n"
        for row in sheet.iter_rows():
            if any(cell != "" for cell in row):
                line = io.StringIO()
                csv.writer(line, lineterminator="\n").writerow(map(_cell, row))
                yield line.getvalue()
        yield "\n"


def _sheet_sources(data: bytes) -> Iterator[bytes]:
    """The start of each sheet of an xlsx file, which is more than will fit as text."""
    if data.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            for name in archive.namelist():
                if name.startswith("xl/worksheets/sheet"):
                    yield archive.open(name).read(2**22)


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        # A spreadsheet shows 15 digits: 3 for 3.0, and 0.3 for 0.1 + 0.2.
        return int(value) if value.is_integer() and abs(value) < 2**53 else f"{value:.15g}"
    if isinstance(value, datetime) and value.time() == time():
        return value.date()
    return value


def main(kind: str, characters: str, memory: str) -> None:
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_DATA, (int(memory), int(memory)))
    reader = {"pdf": _pdf, "word": _word, "slides": _slides, "sheets": _sheets}[kind]
    reading, pieces, room = Reading(), [], int(characters)
    for piece in reader(sys.stdin.buffer.read(), reading):
        pieces.append(piece[:room])
        room -= len(piece)
        if room <= 0:
            break
    reading.text = "".join(pieces)
    json.dump(asdict(reading), sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
