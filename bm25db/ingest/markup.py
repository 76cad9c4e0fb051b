"""Titles and text of Markdown, reStructuredText and HTML."""

import re
from functools import cache
from typing import Any

from bm25db.documents import Document, storable

_FRONT_MATTER = re.compile(r"(---|\+\+\+)[ \t]*\n(.{0,65536}?)^\1[ \t]*(?:\n|\Z)", re.DOTALL | re.MULTILINE)
_PLAIN_SCALAR = re.compile(r"(?i)true|false|-?(?:0|[1-9]\d*)(?:\.\d+)?")
_FENCED = re.compile(r"^(```|~~~).*?(?:^\1|\Z)", re.DOTALL | re.MULTILINE)
_HEADING = re.compile(r"^#{1,6}[ \t]+(\S.*)|^(\S.*)\n=+[ \t]*$", re.MULTILINE)
_UNDERLINED = re.compile(r"^[ \t]*(\w.*)\n[ \t]*([=*#~^-])\2{2,}[ \t]*$", re.MULTILINE)
_DECORATION = re.compile(r"\[?!\[[^][]*\]\([^()]*\)(?:\]\([^()]*\))?|\*\*|`")  # Badges, bold and code.
_TITLE_WITHIN = 8192
# Keys that a file's document or its passages have already. Front matter keeps its own as `meta_id` and so on.
_TAKEN = {"id", "path", "folder", "name", "extension", "text", "modified", "parent", "start", "end"}

_UNSEEN = "script, style, template, noscript, svg, nav, [hidden], [role=navigation], [role=search], a.headerlink"
_AROUND_CONTENT = "body > header, body > footer, body > aside, [role=banner], [role=contentinfo]"
_BLOCKS = (
    "address, article, aside, blockquote, br, button, caption, dd, details, div, dt, figcaption, footer, form, "
    "h1, h2, h3, h4, h5, h6, header, hr, li, option, p, pre, section, summary, td, th"
)


def markdown(text: str) -> Document:
    keys: Document = {}
    if (block := _FRONT_MATTER.match(text)) and (parsed := _front_matter(block[1], block[2])):
        keys = {f"meta_{key}" if key in _TAKEN else key: value for key, value in parsed.items()}
        text = text[block.end() :]
    heading = _HEADING.search(_FENCED.sub("", text[:_TITLE_WITHIN]))
    title = keys.get("title") or ((heading[1] or heading[2]).strip().rstrip("#").rstrip() if heading else "")
    if heading and heading[0].rstrip().endswith(f"{title}#"):
        title = f"{title}#"  # C#, not a closing mark.
    return keys | {"title": _DECORATION.sub("", str(title)).strip(), "text": text}


def _front_matter(fence: str, block: str) -> Document | None:
    """None for a block that is no plain mapping. It then stays in the text, where its words are still found."""
    import tomllib

    import yaml

    try:
        if (
            fence == "---"
            and "*" in block
            and any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(block, yaml.SafeLoader))
        ):
            return None  # A few lines of aliases can expand to gigabytes.
        keys = yaml.load(block, _loader()) if fence == "---" else tomllib.loads(block)
        keys = {str(key): value for key, value in keys.items()} if isinstance(keys, dict) else None
        storable(keys)
    except (yaml.YAMLError, ValueError, RecursionError):
        return None
    return keys


@cache
def _loader() -> Any:
    """Avoids the guesses of YAML 1.1, which would read `NO` as false, `01234` as octal and `12:30` as 750."""
    import yaml

    class Loader(yaml.SafeLoader):
        def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
            tag = super().resolve(kind, value, implicit)
            is_odd = tag.endswith(("bool", "int", "float")) and not _PLAIN_SCALAR.fullmatch(value)
            return self.DEFAULT_SCALAR_TAG if is_odd else tag

    return Loader


def underlined(text: str) -> Document:
    """Plain text or reStructuredText, whose title is an underlined line near the top."""
    heading = _UNDERLINED.search("\n".join(text[:_TITLE_WITHIN].split("\n")[:30]))
    return {"title": heading[1].strip() if heading else "", "text": text}


def _is_title(heading: str, title: str) -> bool:
    return not title or title.startswith(heading) or (heading in title and 2 * len(heading) > len(title))


def html(source: str | bytes) -> Document:
    """The page's main content. Bytes are read in the encoding that they declare."""
    from selectolax.lexbor import LexborHTMLParser

    page = LexborHTMLParser(source, encoding=True)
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
