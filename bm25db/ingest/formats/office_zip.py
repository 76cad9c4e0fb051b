"""What anydoc leaves out of a zipped office file: its title, headers, footers, comments and the text of drawings."""

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from bm25db.errors import SourceError
from bm25db.ingest.formats.reading import Reading

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element
    from zipfile import ZipFile

# For each member of the archive, the elements that are wanted of it.
_MARGINS = {
    r"word/(header|footer|comments)\d*\.xml": "hdr ftr comment",
    r"(xl|ppt)/(threadedComments/|comments).*\.xml": "text txBody",
    r"\w+/(drawings/drawing|diagrams/data|charts/chart)\d*\.xml": "p",
    r"styles\.xml": "master-styles",
}
_PROPERTIES = ("docProps/core.xml", "meta.xml")
_FLAT = re.compile(rb'[^<]{0,9}<\?xml[^<]*<office:document\s[^<>]*office:mimetype="([^"]+)"')
_UNSEEN = {
    *("del", "moveFrom", "instrText", "Fallback", "rPh", "posOffset", "align", "pctWidth", "pctHeight"),
    *("creator", "creator-initials", "date", "page-number", "page-count", "sheet-name", "frame", "notes"),
}
_SEPARATORS = {"p": "\n", "h": "\n", "br": "\n", "line-break": "\n", "tab": " ", "ptab": " ", "s": " "}
_SHEET_MARGIN = re.compile(rb"<((?:odd|even|first)(?:Header|Footer))\b[^<>]*>[^<]+</\1>")
_SHEET_CODE = re.compile(r'&(?:"[^"]*"|K[\w+-]{6}|\d+|[A-Z])')  # Position, font, colour, page number and so on.
_BODY = re.compile(r"content\.xml|word/document\.xml|.*\.x?html?")
# The library would run ruby readings, and OpenDocument's comments with their dates, into the word that they stand at.
# Of a slide's number it would give the placeholder, "<number>".
_INTRUDING = re.compile(
    rb"<(office(?:ooo)?:annotation|text:ruby-text|text:page-number|w:rt|rt|rp)"
    rb"(?:\s[^<>]*)?(?<!/)>(?:(?!<\1[\s>]).)*?</\1>",
    re.DOTALL,
)
# It would also drop the word under a reading in Word, so that word's runs are lifted out of the run around them.
_WORD_RUBY = {b"<w:ruby>": b"", b"<w:rubyBase>": b"</w:r>", b"</w:rubyBase>": b"<w:r>", b"</w:ruby>": b""}


class Package(NamedTuple):
    data: bytes  # For the library to read.
    title: str = ""
    margins: Sequence[str] = ()
    is_blank: bool = False  # A presentation without slides, such as a template, which the library takes for damaged.


def packed(flat: bytes) -> bytes:
    """OpenDocument as one XML file, in the archive that the library needs. Anything else comes back as it is."""
    from zipfile import ZipFile

    if not (kind := _FLAT.match(flat)):
        return flat
    with ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", kind[1])
        for part in b"content", b"styles":
            archive.writestr(f"{part.decode()}.xml", re.sub(rb"(</?office:document)(?=[\s>])", rb"\1-" + part, flat))
    return buffer.getvalue()


def opened(data: bytes, reading: Reading) -> Package:
    from zipfile import ZipFile

    with ZipFile(io.BytesIO(data)) as archive:
        reading.check_size(sum(member.file_size for member in archive.infolist()))
        names = archive.namelist()
        if "META-INF/manifest.xml" in names and b"encryption-data" in archive.read("META-INF/manifest.xml"):
            raise SourceError("protected by a password")
        titles = [title for name in _PROPERTIES if name in names for title in _texts(archive.read(name), "title")]
        margins = [text for name in names for text in _margins(archive, name)]
        if any(_BODY.fullmatch(name) and _INTRUDING.search(archive.read(name)) for name in names):
            margins += _texts(archive.read("content.xml"), "annotation") if "content.xml" in names else []
            data = _without_intrusions(archive)
    lines = [" ".join(words) for line in "\n".join(margins).split("\n") if (words := line.split())]
    is_blank = "ppt/presentation.xml" in names and not any(name.startswith("ppt/slides/") for name in names)
    return Package(data, titles[0] if titles else "", lines, is_blank)


def _margins(archive: "ZipFile", name: str) -> Iterator[str]:
    for pattern, wanted in _MARGINS.items():
        if re.fullmatch(pattern, name):
            yield from _texts(archive.read(name), wanted)
    if re.fullmatch(r"xl/worksheets/[^/]+\.xml", name):
        for found in _SHEET_MARGIN.finditer(archive.read(name)):
            yield from (_SHEET_CODE.sub(" ", text) for text in _texts(found[0], found[1].decode()))


def _texts(xml: bytes, wanted: str) -> list[str]:
    from xml.etree import ElementTree

    names = wanted.split()
    with suppress(ElementTree.ParseError):  # A broken header is no reason to lose the body.
        return ["".join(_pieces(element)) for element in ElementTree.fromstring(xml).iter() if _name(element) in names]
    return []


def _name(element: "Element") -> str:
    return element.tag.rpartition("}")[2]


def _pieces(element: "Element") -> Iterator[str]:
    yield element.text or ""
    for child in element:
        if _name(child) not in _UNSEEN:
            yield from _pieces(child)
        yield _SEPARATORS.get(_name(child), "") + (child.tail or "")


def _without_intrusions(archive: "ZipFile") -> bytes:
    from zipfile import ZipFile

    with ZipFile(buffer := io.BytesIO(), "w") as copy:
        for name in dict.fromkeys(archive.namelist()):
            content = archive.read(name)
            if _BODY.fullmatch(name):
                content = _INTRUDING.sub(b"", content)
                for tag, replacement in _WORD_RUBY.items():
                    content = content.replace(tag, replacement)
            copy.writestr(name, content)
    return buffer.getvalue()
