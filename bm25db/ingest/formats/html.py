"""HTML, as a browser shows it, without the navigation."""

import re
from collections.abc import Iterator

from selectolax.lexbor import LexborHTMLParser, LexborNode

from bm25db.document.documents import Document
from bm25db.document.markup import HEADINGS, in_lines, mark_line_ends
from bm25db.ingest.formats.properties import property_keys
from bm25db.ingest.formats.reading import Part, Reading, assembled, decode, unless_placeholder

# A page whose declaration can be read as ASCII is not in UTF-16, whatever it says.
_LABEL = re.compile(
    rb"<!--.*?-->|<(?:meta\b[^<>]*?charset|\?xml\b[^<>]*?encoding)\s*=[\s\"']*+(?!utf-16|unicode\b)([\w:.-]+)",
    re.IGNORECASE | re.DOTALL,
)
_SELF_CLOSED = re.compile(r"<(script|style|title|textarea|iframe)\b[^<>]*/>")
# The parser's time grows with the square of the depth, so a page with more tags is read where it can be stopped.
_MANY_TAGS = 20_000

_UNSEEN = (
    "script, style, template, noscript, iframe, svg title, svg desc, svg metadata, rt, rp, annotation, "
    "[hidden]:not([hidden=until-found]), nav, [role=navigation], [role=search], a.headerlink"
)
_FIELDS = "input[value]:not([type=hidden], [type=password], [type=checkbox], [type=radio])"
# Noncharacters, which stand in the page's text for the edges of a heading or a code block.
_HEADING, _CODE = "\ufdd1", "\ufdd2"


def read(data: bytes, reading: Reading) -> Document:
    label = next(filter(None, _LABEL.findall(data[:1024])), b"")
    # An HTML parser would take everything after XHTML's <script/> for the script's content.
    return from_text(_SELF_CLOSED.sub("", decode(data, reading, label.decode())))


def from_text(source: str) -> Document:
    if source.count("<") <= _MANY_TAGS:
        return _document(source)
    from bm25db.ingest.workers import isolated

    return isolated(_document, source)


def _document(source: str) -> Document:
    page = LexborHTMLParser(source)
    title = unless_placeholder(_words(page.css_first("head > title")))
    if not page.body:
        return assembled([]) | {"title": title}
    # Go in reverse order, so that children are handled before their parent is removed.
    for node in reversed(page.body.css(_UNSEEN)):
        node.decompose()
    # A <title> tends to end in the site's name, which would match on every page.
    heading = _words(page.css_first("main h1, [role=main] h1") or page.css_first("h1"))
    if heading and (title.startswith(heading) or (heading in title and 2 * len(heading) > len(title))):
        title = heading
    document = assembled(_parts(page.body))
    keys = property_keys(_meta(page, "author"), _meta(page, "keywords"))
    return keys | document | {"title": title or document["title"]}


def _meta(page: LexborHTMLParser, name: str) -> list[str]:
    return [node.attributes.get("content") or "" for node in page.css(f"meta[name={name} i]")]


def _words(node: LexborNode | None) -> str:
    return " ".join(node.text().split()) if node else ""


def _parts(body: LexborNode) -> Iterator[Part]:
    for node in body.css(_FIELDS):
        node.insert_before(f" {node.attributes['value'] or ''} ")
    mark_line_ends(body)
    for selector, edge in (HEADINGS, _HEADING), (f"pre:not(:is(pre, {HEADINGS}) pre)", _CODE):
        for node in body.css(selector):
            node.insert_before(edge)
            node.insert_after(edge)
    for number, section in enumerate(body.text().split(_HEADING)):
        for position, piece in enumerate(section.split(_CODE)):
            if text := in_lines(piece):
                yield Part(text, text if number % 2 else "", is_code=position % 2 == 1)
