"""Page numbers for slides, which anydoc gives as one run of text: each gets a marker before it, in the file's own XML.

A marker is a paragraph of MARKER and the archive's members that the slide refers to, such as its comments and charts.
"""

import posixpath
import re
from collections.abc import Iterable, Iterator

from bm25db.document.outline import PAGE_BREAK
from bm25db.ingest.formats.reading import Part

MARKER = "\ufdd0"  # A noncharacter.

_SHAPE = b"<p:sp><p:txBody><a:p><a:r><a:t>%s</a:t></a:r></a:p></p:txBody></p:sp>"
_PAGE = b"<draw:page><draw:frame><draw:text-box><text:p>%s</text:p></draw:text-box></draw:frame></draw:page>"
_COMMENT = re.compile(rb"<(office(?:ooo)?:annotation)\s[^<>]*(?<!/)>((?:(?!<\1\s).)*?)</\1>", re.DOTALL)


def marked_slide(xml: bytes, relations: bytes) -> bytes:
    """One slide of PowerPoint."""
    targets = re.findall(rb'Target="([\w./]+)"', relations)
    marker = _marker(posixpath.normpath(posixpath.join(b"/ppt/slides", target))[1:] for target in targets)
    xml = xml.replace(b' type="ftr"', b' type="body"')  # The library leaves a footer out.
    return re.sub(rb"<p:spTree\b[^<>/]*>", lambda tree: tree[0] + _SHAPE % marker, xml, count=1)


def marked_pages(xml: bytes) -> bytes:
    """All slides of OpenDocument. A marker needs a page of its own, or it would come after the slide's title."""
    start, *pages = re.split(rb"(?=<draw:page[\s>/])", xml)
    return start + b"".join(
        _PAGE % _marker(name + b"/content.xml" for name in re.findall(rb'href="\./(Object \d+)"', page))
        + _COMMENT.sub(rb"<draw:frame><draw:text-box>\2</draw:text-box></draw:frame>", page)
        for page in pages
    )


def _marker(members: Iterable[bytes]) -> bytes:
    return MARKER.encode() + b"|".join(members)


def paged(parts: Iterable[Part], margins: dict[str, list[str]]) -> Iterator[Part]:
    """With page breaks in place of the markers. Each slide ends with its own `margins`, which are taken out."""
    own: list[str] | None = None
    said: set[str] = set()
    for part in parts:
        if not part.text.startswith(MARKER):
            said.add(part.text)
            yield part
            continue
        if own is not None:
            yield from (Part(line) for name in own for line in margins.pop(name, ()) if line not in said)
            yield Part(PAGE_BREAK)
        own, said = part.text[1:].split("|"), set()
