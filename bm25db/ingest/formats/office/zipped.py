"""What anydoc leaves out of a zipped office file: its properties, headers, footers, comments, fields and drawings."""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from zipfile import ZipFile

from bm25db.document.documents import Document
from bm25db.errors import SourceError
from bm25db.ingest.containers import with_members
from bm25db.ingest.formats import html
from bm25db.ingest.formats.mail import message
from bm25db.ingest.formats.office.slides import marked_pages, marked_slide
from bm25db.ingest.formats.properties import property_keys
from bm25db.ingest.formats.reading import Reading

# For each member of the archive, the elements that are wanted of it.
_MARGINS = {
    r"word/(header|footer|comments)\d*\.xml": "hdr ftr comment",
    r"(xl|ppt)/(threadedComments/|comments).*\.xml": "text txBody",
    r"\w+/(drawings/drawing|diagrams/data|charts/chart)\d*\.xml|Object \d+/content\.xml": "p",
    r"styles\.xml": "master-styles",
}
_PROPERTIES = re.compile(r"docProps/core\.xml|meta\.xml|.*\.opf")
_FLAT = re.compile(rb'[^<]{0,9}<\?xml[^<]*<office:document\s[^<>]*office:mimetype="([^"]+)"')
_UNSEEN = {
    *("del", "moveFrom", "instrText", "Fallback", "rPh", "posOffset", "align", "pctWidth", "pctHeight"),
    *("creator", "creator-initials", "date", "page-number", "page-count", "sheet-name", "frame", "notes"),
}
_SEPARATORS = dict.fromkeys(("p", "h", "br", "cr", "line-break"), "\n") | dict.fromkeys(("tab", "ptab", "s"), " ")
_SEPARATORS["noBreakHyphen"] = "-"
_SHEET_MARGIN = re.compile(rb"<((?:odd|even|first)(?:Header|Footer))\b[^<>]*>[^<]+</\1>")
_SHEET_CODE = re.compile(r'&(?:(&)|"[^"]*"|K[\w+-]{6}|\d+|[A-Z])')  # Position, font, colour, page number and so on.
_SHEET = re.compile(r"xl/worksheets/[^/]+\.xml")
_POSITION = re.compile(rb'(<(?:\w+:)?(?:row|c)\b[^<>]*?) r="\w+"|<(?:\w+:)?mergeCell [^<>]*/>')
# The library leaves out hidden rows and columns, but a filter or a folded group hides them only for the moment.
_HIDDEN = re.compile(rb' hidden="(?:1|true)"')
_BODY = re.compile(r"content\.xml|word/(document\d*|footnotes|endnotes)\.xml|.*\.x?html?")
# The library would run ruby readings, and OpenDocument's comments with their dates, into the word that they stand at.
# Of a slide's number it would give the placeholder, "<number>".
_INTRUDING = re.compile(
    rb"<(office(?:ooo)?:annotation|text:ruby-text|text:page-number|w:rt|rt|rp)"
    rb"(?:\s[^<>]*)?(?<!/)>(?:(?!<\1[\s>]).)*?</\1>",
    re.DOTALL,
)
# It would also drop the word under a reading in Word, so that word's runs are lifted out of the run around them.
_WORD_TAGS = {b"<w:ruby>": b"", b"<w:rubyBase>": b"</w:r>", b"</w:rubyBase>": b"<w:r>", b"</w:ruby>": b""}
_WORD_TAGS[b"<w:noBreakHyphen/>"] = b"<w:t>-</w:t>"  # Dropped, it would fuse two words.
# It skips the rows of a table that stand in a content control, as those of a form's repeating section do.
_CONTROLLED_ROW = re.compile(rb"<w:sdtContent>\s*<w:tr\b")
_CONTROL = re.compile(rb"</?w:sdt(?:Content)?\b[^<>]*>")


class Package(NamedTuple):
    data: bytes  # For the library to read.
    margins: dict[str, list[str]]  # Lines, by the member of the archive that has them.
    keys: Document  # Such as its stored title and author.
    is_blank: bool = False  # A presentation without slides, such as a template, which the library takes for damaged.


def packed(flat: bytes) -> bytes:
    """OpenDocument as one XML file, in the archive that the library needs. Anything else comes back as it is."""
    if not (kind := _FLAT.match(flat)):
        return flat
    with ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", kind[1])
        for part in b"content", b"styles":
            archive.writestr(f"{part.decode()}.xml", re.sub(rb"(</?office:document)(?=[\s>])", rb"\1-" + part, flat))
        archive.writestr("meta.xml", flat.partition(b"</office:meta>")[0] + b"</office:meta></office:document>")
    return buffer.getvalue()


def opened(data: bytes, reading: Reading) -> Package:
    with ZipFile(io.BytesIO(data)) as archive:
        reading.check_size(sum(member.file_size for member in archive.infolist()))
        names = archive.namelist()
        if "META-INF/manifest.xml" in names and b"encryption-data" in archive.read("META-INF/manifest.xml"):
            raise SourceError("protected by a password")
        keys = _keys(next((archive.read(name) for name in names if _PROPERTIES.fullmatch(name)), b""))
        if any(re.fullmatch(r"xl/comments\d*\.bin", name) for name in names):
            keys["not_read"] = "its comments are left out: save it as .xlsx"
        margins = {name: _lines("\n".join(_margins(archive, name, reading))) for name in sorted(names)}
        data = _mended(archive) or data
    is_blank = "ppt/presentation.xml" in names and not any(name.startswith("ppt/slides/") for name in names)
    return Package(data, margins, keys, is_blank)


def _keys(xml: bytes) -> Document:
    """In OpenDocument `creator` is who saved it last, and in EPUB each `subject` is a keyword."""
    authors = _texts(xml, "initial-creator") or _texts(xml, "creator")
    keywords = _texts(xml, "subject" if _texts(xml, "spine") else "keyword keywords")
    return property_keys(authors, keywords) | {"title": next(iter(_texts(xml, "title")), "")}


def compacted(workbook: bytes) -> bytes:
    """With each cell next to the one before. The library refuses a sheet whose cells are too far apart."""
    with ZipFile(io.BytesIO(workbook)) as archive:
        sheets = filter(_SHEET.fullmatch, archive.namelist())
        return with_members(archive, {name: _POSITION.sub(rb"\1", archive.read(name)) for name in sheets})


def _lines(text: str) -> list[str]:
    return [" ".join(words) for line in text.split("\n") if (words := line.split())]


def _margins(archive: ZipFile, name: str, reading: Reading) -> Iterator[str]:
    if page := re.fullmatch(r"word/[^/]+\.(html?|mht)", name):  # Web programs put in a whole page for Word to convert.
        yield (message.saved_page if page[1] == "mht" else html.read)(archive.read(name), reading)["text"]
    for pattern, wanted in _MARGINS.items():
        if re.fullmatch(pattern, name):
            yield from _texts(archive.read(name), wanted)
    if _BODY.fullmatch(name) and re.search(rb":annotation|er-decl|current-value|<w:ddList", xml := archive.read(name)):
        yield from _texts(xml, "annotation header-decl footer-decl") if name == "content.xml" else ()
        yield from _fields(xml)
    if _SHEET.fullmatch(name):
        for found in _SHEET_MARGIN.finditer(archive.read(name)):
            yield from (
                _SHEET_CODE.sub(lambda code: code[1] or " ", text) for text in _texts(found[0], found[1].decode())
            )


def _fields(xml: bytes) -> Iterator[str]:
    """What is typed into OpenDocument's controls, and chosen in the drop-down lists of Word's older forms."""
    for element in _elements(xml):
        yield from (value for key, value in element.items() if key.endswith("}current-value"))
        if _name(element) == "ddList":
            values = [(_name(child), value) for child in element for _, value in child.items()]
            chosen = dict(values).get("result") or dict(values).get("default", "0")
            entries = (value for name, value in values if name == "listEntry")
            yield from (entry for number, entry in enumerate(entries) if str(number) == chosen)


def _texts(xml: bytes, wanted: str) -> list[str]:
    names = wanted.split()
    return ["".join(_pieces(element)) for element in _elements(xml) if _name(element) in names]


def _elements(xml: bytes) -> Iterator[Element]:
    with suppress(ElementTree.ParseError):  # A broken header is no reason to lose the body.
        yield from ElementTree.fromstring(xml).iter()


def _name(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _pieces(element: Element) -> Iterator[str]:
    yield ("\n" if _name(element) == "p" else "") + (element.text or "")
    for child in element:
        if _name(child) not in _UNSEEN:
            yield from _pieces(child)
        yield _SEPARATORS.get(_name(child), "") + (child.tail or "")


def _mended(archive: ZipFile) -> bytes | None:
    """A copy that the library reads better, if there is anything to change."""
    members = {
        name: archive.read(name) for name in archive.namelist() if name.endswith((".xml", ".rels", "htm", "html"))
    }
    changed = {name: new for name, xml in members.items() if (new := _member(name, xml, members)) != xml}
    return with_members(archive, changed) if changed else None


def _member(name: str, xml: bytes, members: dict[str, bytes]) -> bytes:
    if _SHEET.fullmatch(name):
        return _HIDDEN.sub(b"", xml)
    if slide := re.fullmatch(r"ppt/slides/([^/]+\.xml)", name):
        return marked_slide(xml, members.get(f"ppt/slides/_rels/{slide[1]}.rels", b""))
    if _BODY.fullmatch(name):
        xml = _INTRUDING.sub(b"", marked_pages(xml))
        xml = _CONTROL.sub(b"", xml) if _CONTROLLED_ROW.search(xml) else xml
        for tag, replacement in _WORD_TAGS.items():
            xml = xml.replace(tag, replacement)
    return xml
