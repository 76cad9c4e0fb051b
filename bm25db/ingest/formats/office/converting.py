"""Word, Excel, PowerPoint, OpenDocument, RTF and EPUB, which anydoc reads.

Only its `to_document` is called: unlike `to_markdown`, that has no way to send a file to a hosted service.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import TYPE_CHECKING

from bm25db.document.documents import Document
from bm25db.errors import SourceError, needs_extra
from bm25db.ingest.containers import COMPOUND_FILE, unlocked
from bm25db.ingest.formats import html, plain
from bm25db.ingest.formats.mail import message
from bm25db.ingest.formats.office import binary, slides
from bm25db.ingest.formats.office.deletions import without_deletions
from bm25db.ingest.formats.office.zipped import Package, compacted, opened, packed
from bm25db.ingest.formats.properties import property_keys
from bm25db.ingest.formats.reading import Part, Reading, assembled, confirmed, is_binary, unless_placeholder
from bm25db.ingest.workers import isolated

if TYPE_CHECKING:
    from anydoc import Block, Inline

# The library leaves out the headers, footers and comments of RTF, but it reads footnotes.
_RTF_MARGIN = re.compile(rb"\{\s*(?:\\\*\s*)?\\(?:(?:header|footer)[lrf]?|annotation)(?![a-z])")
# It would read tracked deletions, each of which is a group of its own.
_RTF_DELETED = re.compile(rb"(?<!\\)\{(?:\\[a-z]++-?\d*+\s*+)*?\\deleted\b(?:(?!\\plain|\\deleted0)[^{}])*+(?<!\\)\}")
_MIME = re.compile(rb"(?:[\w-]+:.*\n)*?MIME-Version:", re.IGNORECASE)


def read(data: bytes, reading: Reading) -> Document:
    data = data[max(data.find(rb"{\rtf", 0, 12), 0) :]  # An editor may have put a byte-order mark before it.
    data = packed(data)
    if not data.startswith((b"PK", COMPOUND_FILE, rb"{\rtf")):
        return _misnamed(data, reading)
    return isolated(_read, data, Reading(reading.encoding, reading.max_size))


def _read(data: bytes, reading: Reading) -> Document:
    with needs_extra("office", "Reading this format"):
        import anydoc

    package = opened(data, reading) if data.startswith(b"PK") else Package(data, {}, {})
    if package.is_blank:
        return assembled([])
    kind = anydoc.format_from_bytes(package.data)
    data = _mended_rtf(data) if kind == "rtf" else without_deletions(data) if kind == "doc" else package.data
    content: anydoc.Document | None  # None for an .xls that only the second library can read.
    try:
        content = anydoc.to_document(data, kind or "docx")  # Asked for Word, it tells a password from damage.
    except anydoc.EncryptedError:
        if not (decrypted := unlocked(data, "office")) or decrypted == data:
            raise
        return _read(decrypted, reading)
    except anydoc.ResourceLimitError as error:
        if error.limit != "max_grid_slots" or kind != "xlsx":
            raise
        content = anydoc.to_document(compacted(data), kind) if data.startswith(b"PK") else None
    parts, size = [], 0
    for part in _parts(chain(content.blocks, *(note.blocks for note in content.notes)) if content else ()):
        reading.check_size(size := size + len(part.text))  # Many cells can share one long text.
        parts.append(part)
    if data.startswith(COMPOUND_FILE):
        parts, keys = binary.completed(parts, data, str(kind), reading)
    else:
        keys = _rtf_keys(data) if kind == "rtf" else package.keys
    if has_slides := bool(parts) and parts[0].text.startswith(slides.MARKER):
        parts = list(slides.paged(parts, package.margins))
    said = {part.text for part in parts}
    parts += (Part(line) for line in dict.fromkeys(chain(*package.margins.values())) if line not in said)
    document = assembled(parts, page=1 if has_slides else None)
    opening = "" if kind in ("xlsx", "ods") else document["title"]  # A workbook's headings are its sheets' names.
    title = confirmed(keys.get("title", ""), document["text"]) or unless_placeholder(opening)
    return keys | document | {"title": title}


def _mended_rtf(data: bytes) -> bytes:
    data = data.replace(rb"{\shptxt", rb"{\shptxt\par ")  # A text box would join the word that it is anchored at.
    return _RTF_MARGIN.sub(rb"{\\footnote", _RTF_DELETED.sub(b"", data))


def _rtf_keys(data: bytes) -> Document:
    """The library decodes a property if it is given as a document's text."""
    import anydoc

    start = rb"{\rtf1\ansi%b " % b"".join(re.findall(rb"\\ansicpg\d+", data[:200]))
    authors, keywords = (
        [part.text for text in found[:1] for part in _parts(anydoc.to_document(start + text + b"}", "rtf").blocks)]
        for found in (re.findall(rb"\{\\%b\b([^{}]*)\}" % name, data) for name in (b"author", b"keywords"))
    )
    return property_keys(authors, keywords)


def _misnamed(data: bytes, reading: Reading) -> Document:
    """Programs export HTML, MHTML and plain text as .xls or .doc, since Office opens those."""
    if is_binary(data[:8192], reading):
        raise SourceError("damaged, or not in the format that its name says")
    if _MIME.match(data[:1024]):
        return {"text": message.saved_page(data, reading)["text"]}  # Its subject names the program.
    document = plain.read(data, reading)
    return html.read(data, reading) if document["text"].lstrip().startswith("<") else document


def _parts(blocks: Iterable["Block"]) -> Iterator[Part]:
    for block in blocks:
        if block.kind == "list" and (listed := block.list):
            yield from _parts(inner for item in listed.items for inner in item.blocks)
        elif block.kind == "table" and (table := block.table):
            for row in table.grid:  # A part for each cell would do, but a row reads better in a snippet.
                cells = (" ".join(part.text for part in _parts(slot.cell.blocks)) for slot in row if slot.cell)
                if text := "\t".join(filter(None, cells)):
                    yield Part(text)
        elif block.kind == "block_quote":
            yield from _parts(block.blocks or ())
        elif text := (block.text or _text(block.content or ())).replace("\xad", "").strip():
            yield Part(text, text if block.kind == "heading" else "", is_code=block.kind == "code_block")


def _text(inlines: Iterable["Inline"]) -> str:
    return "".join(
        "\n" if inline.kind == "line_break" else inline.text or _text(inline.content or ()) for inline in inlines
    )
