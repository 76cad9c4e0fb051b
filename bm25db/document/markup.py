"""The text of HTML, in the lines that a browser gives it."""

from selectolax.lexbor import LexborHTMLParser, LexborNode

HEADINGS = "h1, h2, h3, h4, h5, h6"
_BLOCKS = (  # With <text> of SVG, and <cell> of Excel's XML.
    "address, article, aside, blockquote, br, button, caption, cell, center, dd, details, div, dl, dt, fieldset, "
    "figcaption, figure, footer, form, header, hr, legend, li, main, ol, option, p, pre, section, summary, table, td, "
    f"text, textarea, th, ul, {HEADINGS}"
)
_BREAK = "\ufdd0"  # A noncharacter, which stands for a line's end.


def without_markup(source: str) -> str:
    if (body := LexborHTMLParser(source).body) is None:
        return ""
    body.strip_tags(["script", "style", "template", "iframe", "noembed", "noframes"])
    mark_line_ends(body)
    return in_lines(body.text())


def mark_line_ends(body: LexborNode) -> None:
    for node in body.css("pre, textarea"):
        for child in [child for child in node.traverse(include_text=True) if child.is_text_node]:
            child.replace_with((child.text_content or "").replace("\n", _BREAK))
    # Break lines at blocks only: a break at every tag would cut "<b>B</b>old" in two.
    for node in body.css(_BLOCKS):
        node.insert_before(_BREAK)
        node.insert_after(_BREAK)


def in_lines(marked: str) -> str:
    return "\n".join(" ".join(words) for line in marked.replace("\xad", "").split(_BREAK) if (words := line.split()))
