"""What all readers share: their options, decoding, and putting a document together from its parts."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from bm25db.document import outline
from bm25db.document.documents import Document
from bm25db.errors import SourceError
from bm25db.ingest.files import SQLITE_HEADER
from bm25db.ingest.text import as_labelled, decoded, detected, uncoloured

if TYPE_CHECKING:
    from bm25db.ingest.folder.members import MemberRules

MAX_FILE_SIZE = 64 << 20
TOO_LARGE = "larger than the limit"
# Keys that a file's document or its passages have already. A reader's own become `meta_id` and so on.
FILE_KEYS = {
    *("id", "path", "folder", "folder_names", "name", "extension", "modified", "size", "text_digest"),
    *("name_only", "parent", "start", "end"),
}
_OPENING = 3000  # Characters: about a page.
_MAX_HEADING = 300
_PLACEHOLDER = re.compile(
    r"(?i)microsoft \w+ - .*|\(?(?:anonymous|untitled|unknown(?: title)?|(?:untitled )?document) ?\d*\)?"
)

Content: TypeAlias = Document | list[Document] | None


@dataclass
class Allowance:
    left: int  # The bytes that unpacking may still add to the attachments of one file, at all depths together.


@dataclass(frozen=True)
class Reading:
    """The options by which files are read. It is sent to worker processes."""

    encoding: str | None = None  # A codec's name, in place of detection.
    max_size: int = MAX_FILE_SIZE
    readers: Mapping[str, Callable[[bytes], Content]] = field(default_factory=dict)  # By suffix, such as ".ext".
    ocr: str | None = None  # Tesseract's languages, as in "eng+deu".
    member_rules: "MemberRules | None" = None  # Within an archive of the folder.
    depth: int = 0  # How many files this one is within.
    allowance: Allowance | None = None

    def spend(self, size: int) -> None:
        if self.allowance:
            self.allowance.left -= size

    def check_size(self, size: int, state: str = " when unpacked") -> None:
        if size > self.max_size:
            raise SourceError(
                f"{TOO_LARGE} of {self.max_size:,} bytes{state}: exclude it or raise max_size (--max-size)"
            )


def is_binary(start: bytes, reading: Reading) -> bool:
    """Text has no NUL bytes, unless it is in UTF-16 or UTF-32, or a crash left a stray one."""
    if b"\0" not in start:
        return False
    is_wide = (reading.encoding or "").startswith(("utf-16", "utf-32"))
    if start.startswith(SQLITE_HEADER) or not (encoding := reading.encoding if is_wide else detected(start)):
        return True
    text = start.decode(encoding, "replace")
    return text.count("\0") + text.count("\ufffd") > 1 + len(text) // 100


def decode(data: bytes, reading: Reading, label: str | None = None) -> str:
    """The text, with a line feed at each line's end. A `label` that fits comes before `reading.encoding`."""
    if not (label and (text := as_labelled(data, label))):
        text = data.decode(reading.encoding) if reading.encoding else decoded(data)
    return uncoloured(text).replace("\r\n", "\n").replace("\r", "\n")


class Part(NamedTuple):
    text: str
    heading: str = ""  # The heading with which the part begins.
    is_code: bool = False


def assembled(parts: Iterable[Part], *, line: int | None = None, page: int | None = None) -> Document:
    """The parts, each on a line of its own. The title is the heading that opens them, if there is one."""
    texts, headings, code, offset = [], [], [], 0
    for part in parts:
        if heading := " ".join(part.heading.split())[:_MAX_HEADING]:
            headings.append((offset, heading))
        if part.is_code:
            code.append((offset, offset + len(part.text)))
        texts.append(part.text)
        offset += len(part.text) + 1
    text = "\n".join(texts)
    title = headings[0][1] if headings and not text[: headings[0][0]].strip() else ""
    stored = outline.Outline(line, page, tuple(headings), tuple(code)).stored()
    return {"title": title, "text": text, outline.KEY: stored}


def confirmed(title: str, text: str) -> str:
    """A title from a file's properties, if its first page shows it. Others come from a template or a printer driver."""
    words, shown = (" ".join(re.findall(r"[^\W_]+", part.casefold())) for part in (title, text[:_OPENING]))
    return unless_placeholder(" ".join(title.split())) if words and f" {words} " in f" {shown} " else ""


def unless_placeholder(title: str) -> str:
    return "" if _PLACEHOLDER.fullmatch(title) else title
