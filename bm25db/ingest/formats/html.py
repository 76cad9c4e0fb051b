"""HTML."""

import re

from bm25db.documents import Document
from bm25db.ingest.formats.reading import Reading, decode

_UNSEEN = "script, style, template, noscript, svg, nav, [hidden], [role=navigation], [role=search], a.headerlink"
_AROUND_CONTENT = "body > header, body > footer, body > aside, [role=banner], [role=contentinfo]"
_BLOCKS = (
    "address, article, aside, blockquote, br, button, caption, dd, details, div, dt, figcaption, footer, form, "
    "h1, h2, h3, h4, h5, h6, header, hr, li, option, p, pre, section, summary, td, th"
)


def read(data: bytes, reading: Reading) -> Document:
    return from_text(re.sub(r"<(script|style|title|textarea|iframe)\b[^<>]*/>", "", decode(data, reading)))


def _is_title(heading: str, title: str) -> bool:
    return not title or title.startswith(heading) or (heading in title and 2 * len(heading) > len(title))


def from_text(source: str) -> Document:
    """The page's main content."""
    from selectolax.lexbor import LexborHTMLParser

    page = LexborHTMLParser(source)
    main = next((node for node in page.css("main, [role=main]") if node.text().strip()), None)
    root = main or page.body
    title = page.css_first("head > title")
    text = ""
    if root:
        # Go in reverse order, so that children are handled before their parent is removed.
        for node in reversed(root.css(_UNSEEN if main else f"{_UNSEEN}, {_AROUND_CONTENT}")):
            node.decompose()
        # A <title> tends to end in the site's name, which would match on every page.
        heading = root.css_first("h1")
        if heading and (name := heading.text().strip()) and (not title or _is_title(name, title.text().strip())):
            title = heading
        # Break lines at blocks only: a break at every tag would cut "<b>B</b>old" in two.
        for node in root.css(_BLOCKS):
            node.insert_before("\n")
            node.insert_after("\n")
        text = "\n".join(" ".join(words) for line in root.text().split("\n") if (words := line.split()))
    return {"title": " ".join(title.text().split()) if title else "", "text": text}
