import io
import zipfile
from datetime import date, datetime

import docx
import pytest
from asgiref.sync import async_to_sync
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from PIL import Image

from django_aiui.chat.models import Session
from django_aiui.media import limits
from django_aiui.media.models import Attachment
from django_aiui.media.reading import StoredFile
from tests.media import samples

URL = "/api/chat/attachments"
CSV = "item;price\ntea;3 €\ncafé;4 €\nbread;2 €\n"


def post(web, name, data, content_type="", session_id="s"):
    file = SimpleUploadedFile(name, data, content_type)
    return web.post(URL, {"file": file, "session_id": session_id})


def upload(web, name, data, content_type=""):
    response = post(web, name, data, content_type)
    assert response.status_code == 201, response.content
    return response.json()


def text_of(info):
    return async_to_sync(StoredFile(info).text)()


def test_an_upload_creates_its_session_and_is_listed_and_withdrawn(web, folder):
    info = upload(web, "a.txt", b"Hello")
    assert (info["filename"], info["size"], info["session_id"]) == ("a.txt", 5, "s")
    assert web.get(info["url"]).content == b"Hello"
    assert web.get(URL, {"session_id": "s"}).json() == {"attachments": [info]}
    assert web.delete(f"{URL}/{info['id']}").status_code < 300
    assert web.get(URL, {"session_id": "s"}).json() == {"attachments": []}
    assert (web.get(info["url"]).status_code, folder()) == (404, [])


def test_a_sent_upload_cannot_be_withdrawn(web, reply):
    info = upload(web, "a.txt", b"Hello")
    Attachment.objects.update(message=reply)
    response = web.delete(f"{URL}/{info['id']}")
    assert (response.status_code, response.json()["code"]) == (409, "already_sent")
    assert web.get(info["url"]).content == b"Hello"


def test_another_user_can_neither_list_nor_withdraw_it(web, django_user_model):
    info = upload(web, "a.txt", b"Hello")
    other = Client()
    other.force_login(django_user_model.objects.create_user("other"))
    assert other.get(URL, {"session_id": "s"}).status_code == 404
    assert other.delete(f"{URL}/{info['id']}").status_code == 404


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig", "utf-8"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_csv_reads_the_same_however_it_was_saved(web, encoding, line_end):
    info = upload(web, "menu.csv", CSV.replace("\n", line_end).encode(encoding))
    assert (info["kind"], info["content_type"], text_of(info)) == ("text", "text/csv", CSV)
    assert ("save it as UTF-8" in info["note"]) == (encoding == "cp1252")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Name;Stadt\nMüller;Köln\nSchäfer;Düsseldorf\n", "cp1252"),
        ("Nous étions déjà à la gare, près du théâtre.", "cp1252"),
        ("El niño compró un melón en Málaga.", "cp1252"),
        ("imię;miasto\nPaweł;Łódź\n", "cp1250"),
        ("Привет", "cp1251"),
        ("名前,価格\nお茶,300\n", "cp932"),
    ],
)
def test_a_few_words_in_a_windows_code_page_are_read(web, text, encoding):
    info = upload(web, "note.txt", text.encode(encoding))
    assert (text_of(info), "save it as UTF-8" in info["note"]) == (text, True)


@pytest.mark.parametrize("content_type", ["", "application/octet-stream", "video/mp2t"])
@pytest.mark.parametrize("name", ["notes.md", "run.py", "app.ts", "Makefile"])
def test_text_is_read_whatever_type_the_browser_gave_it(web, name, content_type):
    assert text_of(upload(web, name, b"# Title\nprint(1)\n", content_type)) == "# Title\nprint(1)\n"


@pytest.mark.parametrize("start", ["BMW", "MZ", "ID3", "PK", "RIFF", "OggS"])
def test_text_that_starts_like_a_binary_file_is_text(web, start):
    text = f"{start},model,year\n" * 20
    assert text_of(upload(web, "cars.csv", text.encode())) == text


def test_long_text_is_cut_with_a_note(web):
    info = upload(web, "long.txt", ("é" * 1_000_000).encode())
    assert text_of(info) == "é" * limits.TEXT_CHARS
    assert "first 100,000 characters" in info["note"]


def test_every_sheet_of_a_workbook_is_read(web):
    data = samples.workbook(
        Sales=[["item", "n", "day"], ["tea, green", 3, date(2026, 1, 2)], [], ["007", 0.1 + 0.2]],
        Empty=[],
        Staff=[["Zoë", True, datetime(2026, 1, 2, 9, 30)]],
    )
    assert text_of(upload(web, "book.xlsx", data)) == (
        '[Sheet: Sales]\nitem,n,day\n"tea, green",3,2026-01-02\n007,0.3,\n\n'
        "[Sheet: Staff]\nZoë,True,2026-01-02 09:30:00\n\n"
    )


@pytest.mark.parametrize(("cell", "note"), [("=A1+B1", "formulas"), ("#N/A", "read as empty")])
def test_a_cell_with_no_value_to_read_is_noted(web, cell, note):
    assert note in upload(web, "book.xlsx", samples.workbook(Sums=[[1, 2, cell]]))["note"]


def test_a_sheet_that_would_fill_memory_costs_only_its_upload(web):
    info = upload(web, "vast.xlsx", samples.workbook(Vast={"A1": 1, "XFD1048576": 2}))
    assert (info["kind"], "could not be read" in info["note"]) == ("other", True)


def test_a_word_file_is_read_in_order_with_its_table_and_tracked_changes(web):
    document = docx.Document()
    document.add_paragraph("Before")
    for cell, text in zip(document.add_table(1, 2).rows[0].cells, ("tea", "3 €"), strict=True):
        cell.text = text
    paragraph = document.add_paragraph("Pay in ")._p
    for change in (
        "<w:del %s><w:r><w:delText>30</w:delText></w:r></w:del>",
        "<w:ins %s><w:r><w:t>60</w:t></w:r></w:ins>",
    ):
        paragraph.append(parse_xml(change % nsdecls("w")))
    document.sections[0].footer.paragraphs[0].text = "Draft"
    text = text_of(upload(web, "terms.docx", samples.saved(document)))
    assert text == "Before\n| tea | 3 € |\nPay in 60\n\n[Footer]\nDraft\n"


@pytest.mark.parametrize(
    ("make", "text", "note"),
    [
        (lambda: samples.pdf("One", "Two"), "[Page 1]\nOne\n\n[Page 2]\nTwo\n\n", ""),
        (lambda: samples.pdf("One", password=""), "[Page 1]\nOne\n\n", ""),
        (lambda: samples.pdf("One", ""), "[Page 1]\nOne\n\n", "perhaps scans: 2."),
        (lambda: samples.pdf(""), "", "has no text"),
        (lambda: samples.pdf("One", password="open"), "", "locked"),
        (lambda: samples.pdf("One")[:300], "", "damaged"),
    ],
)
def test_a_pdf_is_read_or_the_note_says_why_not(web, make, text, note):
    info = upload(web, "paper.pdf", make())
    assert (text_of(info), info["kind"]) == (text, "text" if text else "other")
    assert note in info["note"] if note else not info["note"]


def test_what_was_typed_into_a_pdf_form_is_read(web):
    from reportlab.pdfgen.canvas import Canvas

    form = Canvas(buffer := io.BytesIO())
    form.drawString(50, 700, "Surname:")
    form.acroForm.textfield(name="surname", value="Okafor", x=150, y=690)
    form.showPage()
    form.save()
    assert "Okafor" in text_of(upload(web, "form.pdf", buffer.getvalue()))


@pytest.mark.parametrize(
    ("format", "name"), [("JPEG", "a.jpg"), ("HEIF", "a.heic"), ("HEIF", "a.jpg")]
)
def test_a_photo_is_upright_and_the_model_gets_no_location(web, format, name):
    original = samples.sideways_photo(format)
    info = upload(web, name, original)
    assert (info["kind"], info["width"], info["height"]) == ("image", 40, 60)
    assert web.get(info["url"]).content == original
    picture, content_type = async_to_sync(StoredFile(info).picture)()
    assert content_type == "image/jpeg"
    for data in (picture, web.get(info["preview_url"]).content):
        image = Image.open(io.BytesIO(data))
        red, _green, blue = image.getpixel((20, 5))
        assert (image.size, dict(image.getexif())) == ((40, 60), {})
        assert red > 200 > 50 > blue


@pytest.mark.parametrize("format", ["PNG", "WEBP", "TIFF", "AVIF"])
def test_other_formats_are_turned_upright_too(web, format):
    info = upload(web, "photo", samples.sideways_photo(format))
    preview = Image.open(io.BytesIO(web.get(info["preview_url"]).content))
    assert (info["width"], info["height"]) == preview.size == (40, 60)
    assert preview.getpixel((20, 5))[0] > 200


def test_a_large_picture_is_scaled_once_for_all_turns(web, folder):
    file = StoredFile(upload(web, "wide.png", samples.picture(size=(3136, 200))))
    first, later = (async_to_sync(file.picture)() for _ in range(2))
    assert first == later
    assert (Image.open(io.BytesIO(first[0])).size, first[1]) == ((1568, 100), "image/png")
    assert len(folder()) == 2


@pytest.mark.parametrize(
    ("image", "seen"),
    [(Image.new("RGBA", (4, 4), (0, 0, 0, 0)), 255), (Image.new("I;16", (4, 4), 32768), 128)],
)
def test_transparent_and_deep_pictures_keep_their_look(web, image, seen):
    image.save(buffer := io.BytesIO(), "PNG")
    picture, _ = async_to_sync(StoredFile(upload(web, "a.png", buffer.getvalue())).picture)()
    assert Image.open(io.BytesIO(picture)).getpixel((0, 0)) == (seen,) * 3


@pytest.mark.parametrize("name", ["見積 (смета) 📎.txt", "n" * 196 + ".txt", "it's 100%; ok.txt"])
def test_names_are_kept_and_two_files_may_share_one(web, name):
    from email.message import Message

    for content in (b"first", b"second"):
        info = upload(web, name, content)
        download = web.get(info["url"])
        headers = Message()
        headers["Content-Disposition"] = download["Content-Disposition"]
        assert (info["filename"], headers.get_filename(), download.content) == (name, name, content)


def bomb():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as z:
        z.writestr("word/document.xml", bytes(limits.UNPACKED_BYTES + 1))
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "make", "status", "error"),
    [
        ("a.txt", lambda: b"a" * (limits.UPLOAD_BYTES + 1), 413, "limit of 50 MB"),
        ("a.txt", lambda: b"a" * (limits.UPLOAD_BYTES + 2 * limits.MB), 413, "limit of 50 MB"),
        ("a.png", lambda: samples.png_that_claims(20_000, 20_000), 413, "100 megapixels"),
        ("a.docx", bomb, 413, "unpacks to more"),
        ("a.txt", lambda: b"MZ\x90\0\x03\0\0\0" + bytes(200), 415, "Executable"),
        ("a.pdf", lambda: b"\x7fELF\x02\x01\x01" + bytes(200), 415, "Executable"),
        ("a.msi", lambda: b"\xd0\xcf\x11\xe0" + bytes(200), 415, "Executable"),
        ("a.png", lambda: samples.noise((64, 64))[:900], 400, "cut short"),
        ("a.txt", lambda: b"", 400, "empty"),
    ],
)
def test_a_refused_upload_says_why_and_leaves_nothing(web, folder, name, make, status, error):
    response = post(web, name, make())
    assert (response.status_code, error in response.json()["error"]) == (status, True)
    assert (folder(), Session.objects.count()) == ([], 0)


def test_a_malformed_request_names_what_is_wrong(web):
    assert "session_id" in post(web, "a.txt", b"a", session_id="a/b").json()["error"]
    assert "file" in web.post(URL, {"session_id": "s", "file": "a.txt"}).json()["error"]
    assert "session_id" in web.get(URL).json()["error"]
    two = [SimpleUploadedFile(name, b"a") for name in ("a.txt", "b.txt")]
    assert "one file" in web.post(URL, {"file": two}).json()["error"]


def test_a_full_account_is_refused(web, settings):
    settings.AIUI = {**settings.AIUI, "LIMITS": {"stored_bytes": 8}}
    upload(web, "a.txt", b"Hello")
    assert post(web, "b.txt", b"Hello").json()["code"] == "storage_limit"


def test_a_file_that_no_reader_knows_is_kept_with_a_note(web):
    info = upload(web, "memo.wav", samples.sound())
    assert (info["kind"], info["content_type"]) == ("other", "audio/wav")
    assert "only its name" in info["note"]


@pytest.mark.parametrize(
    ("saved", "text"),
    [
        ("\x1b[1;31mERROR\x1b[0m café\n\x1b[32mok\x1b(B\x1b[m\n", "ERROR café\nok\n"),
        ("8=FIX.4.2\x019=65\x0135=A\x01", "8=FIX.4.2\x019=65\x0135=A\x01"),
        ("a,b\r\n1,2\r\n\x1a", "a,b\n1,2\n\x1a"),
    ],
)
def test_logs_and_exports_with_control_codes_are_text(web, saved, text):
    info = upload(web, "run.log", saved.encode())
    assert (info["kind"], info["note"], text_of(info)) == ("text", "", text)


def test_a_long_log_that_is_mostly_colour_codes_is_said_to_be_cut(web):
    assert "Cut to fit" in upload(web, "run.log", b"\x1b[38;5;196m.\x1b[0m" * 90_000)["note"]


def test_long_text_is_not_misread_for_being_cut_within_a_letter(web):
    assert text_of(upload(web, "a.txt", ("a" + "見" * 400_000).encode()))[:3] == "a見見"


def test_older_and_open_spreadsheets_are_read(web):
    xlwt = pytest.importorskip("xlwt")
    row = (book := xlwt.Workbook()).add_sheet("Sales").row(0)
    row.write(0, "café")
    row.write(1, 3.5)
    for name, data in ("a.xls", samples.saved(book)), ("a.ods", samples.open_sheet("café", 3.5)):
        assert text_of(upload(web, name, data)) == "[Sheet: Sales]\ncafé,3.5\n\n"


def test_slides_are_read_in_the_order_shown_with_their_tables_and_notes(web):
    pptx = pytest.importorskip("pptx")
    from pptx.chart.data import CategoryChartData
    from pptx.enum.chart import XL_CHART_TYPE

    deck = pptx.Presentation()
    last, first = (deck.slides.add_slide(deck.slide_layouts[5]) for _ in range(2))
    deck.slides.element.append(deck.slides.element[0])
    first.shapes.title.text, last.shapes.title.text = "Prices\vfor 2026", "Thanks"
    table = first.shapes.add_table(1, 2, 0, 0, 900, 900).table
    table.cell(0, 0).text, table.cell(0, 1).text = "tea", "3 €"
    first.notes_slide.notes_text_frame.text = "Speak up"
    figures = CategoryChartData()
    figures.categories = ["tea"]
    figures.add_series("sold", [3])
    last.shapes.add_chart(XL_CHART_TYPE.PIE, 0, 0, 900, 900, figures)
    info = upload(web, "talk.pptx", samples.saved(deck))
    assert text_of(info) == (
        "[Slide 1]\nPrices\nfor 2026\n| tea | 3 € |\n\n[Notes on slide 1]\nSpeak up\n\n"
        "[Slide 2]\nThanks\n\n"
    )
    assert info["note"] == "Charts and diagrams were not read."


def test_an_archive_that_holds_a_workbook_is_not_taken_for_one(web):
    data = samples.archive({"book.xlsx": samples.workbook(Sales=[[1]])})
    info = upload(web, "all.zip", data)
    assert (info["content_type"], "only its name" in info["note"]) == ("application/zip", True)


@pytest.mark.parametrize(
    ("start", "content_type"),
    [(b"\0\0\0\x18ftypmp42", "video/mp4"), (b"\x1a\x45\xdf\xa3", "video/webm")],
)
def test_a_video_is_known_by_its_bytes_and_can_seek(web, start, content_type):
    info = upload(web, "clip", start + bytes(range(256)))
    part = web.get(info["url"], headers={"Range": f"bytes={len(start) + 7}-{len(start) + 8}"})
    assert (part.status_code, part["Content-Type"], part.getvalue()) == (
        206,
        content_type,
        b"\7\10",
    )
