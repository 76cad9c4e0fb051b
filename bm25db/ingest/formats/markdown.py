"""Markdown, as it reads when rendered, but with every word on the line where it was typed.

What rendering hides, the links' targets and the comments, is kept as asides. They follow their paragraph, so that they
break no sentence, and are no part of a title or a heading's name.
"""

import re
from collections.abc import Iterator, Sequence
from html import unescape
from itertools import pairwise

import regex
from markdown_it import MarkdownIt, rules_inline
from markdown_it.token import Token

from bm25db.document.documents import Document
from bm25db.ingest.formats import front_matter, html
from bm25db.ingest.formats.reading import Part, Reading, assembled, decode

_TAG = re.compile(r"<!--.*?(?:-->|\Z)|<(script|style|rt)\b.*?(?:</\1>|\Z)|<[^<>]*>", re.DOTALL | re.IGNORECASE)
_WITHIN_A_WORD = re.compile(r"</?(?:a|b|i|u|s|em|strong|span|mark|sub|sup|ruby|rt)\b", re.IGNORECASE)
_BARE_TAG = re.compile(r"<(?!(?:br|hr|wbr|p|li|dd|dt|tr|td|th)[\s>])([a-z][\w-]*+)[^<>=]*+(?<!/)>", re.IGNORECASE)
_END_TAG = re.compile(r"</([\w-]+)")
_HREF = re.compile(r"""<a\s[^<>]*?\bhref=["']?([^\s"'<>]+)""", re.IGNORECASE)
_DATA_URL = re.compile(r"\bdata:[\w/+.;=-]{0,200},\S+", re.IGNORECASE)
_WIKI_LINK = re.compile(r"!?\[\[(?:([^][|\n]*)\|)?([^][|\n]+)\]\]")
_ANCHOR = re.compile(r"\{:? ?#[^{}]*\}$")
_HASHTAG = regex.compile(r"(?<!\S)#(?=[\d_/-]*+\p{L})(\w++(?:[/-]\w++)*+)")  # With a letter, unlike "issue #4".


def read(data: bytes, reading: Reading) -> Document:
    text = decode(data, reading)
    keys, start = front_matter.split(text)
    tokens = _PARSER.parse(text[start:])
    shown = _lines(text[start:], tokens)
    document = assembled(_with_asides(shown, tokens), line=1 + text.count("\n", 0, start))
    if typed := list(_hashtags(tokens)):
        listed = tags if isinstance(tags := keys.get("tags") or [], list) else [tags]
        keys["tags"] = listed + [tag for tag in dict.fromkeys(typed) if tag not in listed]
    return keys | document | {"title": str(keys.get("title") or "").strip() or assembled(shown)["title"]}


def _hashtags(tokens: Sequence[Token]) -> Iterator[str]:
    """Those in the prose: not in code, headings or links, and not escaped."""
    for before, token in pairwise(tokens):
        if token.type == "inline" and before.type != "heading_open" and "#" in token.content:
            prose = (  # A full stop stands for what is no prose, and a space for emphasis and line breaks.
                child.content if child.type == "text" else "." if child.content or child.type == "link_open" else " "
                for child in token.children or ()
            )
            yield from _HASHTAG.findall(_WIKI_LINK.sub(".", "".join(prose)))


def lines(source: str) -> list[Part]:
    """A part for each line of the source."""
    tokens = _PARSER.parse(source)
    return _with_asides(_lines(source, tokens), tokens)


def _with_asides(shown: list[Part], tokens: Sequence[Token]) -> list[Part]:
    asides: dict[int, list[str]] = {}
    for token in tokens:
        for number, aside in _asides(token):
            asides.setdefault(number, []).append(_DATA_URL.sub("", aside))
    return [
        part._replace(text=" ".join(filter(None, [part.text, *asides[number]]))) if number in asides else part
        for number, part in enumerate(shown)
    ]


def _asides(block: Token) -> Iterator[tuple[int, str]]:
    """Each with the number of its line."""
    first, end = block.map or (0, 0)
    if block.type == "definition" and not block.meta["label"].startswith("^"):
        yield first, " ".join(f"[{block.meta['label']}]: {block.meta['url']} {block.meta['title']}".split())
    elif block.type == "html_block":
        number, counted = first, 0
        for tag in _TAG.finditer(block.content):
            number, counted = number + block.content.count("\n", counted, tag.start()), tag.start()
            yield from enumerate(_hidden(tag[0]).split("\n"), number)
    for token in block.children or ():
        if token.type == "link_open" and token.markup != "autolink" and not token.meta.get("label", "").startswith("^"):
            yield end - 1, _target(str(token.attrs["href"]))
        elif token.type == "html_inline":
            yield end - 1, _hidden(token.content).replace("\n", " ")
    if block.type == "inline":
        prose = "".join(token.content for token in block.children or () if token.type == "text")
        yield from ((end - 1, _target(link[1])) for link in _WIKI_LINK.finditer(prose) if link[1])


def _hidden(tag: str) -> str:
    if link := _HREF.match(tag):
        return _target(unescape(link[1]))
    return tag if tag.startswith("<!--") else ""


def _target(url: str) -> str:
    """One within the file only repeats a heading."""
    return "" if not url or url.startswith("#") or _DATA_URL.match(url) else f"<{url}>".replace("\n", " ")


def _lines(source: str, tokens: Sequence[Token]) -> list[Part]:
    typed = source.split("\n")
    shown: dict[int, list[str]] = {}  # By line. A table's row has several texts.
    headings: dict[int, str] = {}
    closed = set(_END_TAG.findall(source.lower()))
    has_begun = False
    for position, token in enumerate(tokens):
        if not token.map:
            continue
        first, end = token.map
        if token.type in ("fence", "code_block"):
            text = ("\n" if token.type == "fence" else "") + token.content
        elif token.type == "definition" and not token.meta["label"].startswith("^"):  # The latter is a footnote.
            text = ""
        elif token.type == "html_block":
            untagged = _untagged(token.content, closed)
            text = "\n".join(unescape(line).replace("\n", " ") for line in untagged.split("\n"))
            if re.search(r"<h[1-6]", token.content, re.IGNORECASE):
                headings[first] = html.from_text(token.content)["title"]
        elif token.type == "inline" and tokens[position - 1].type == "heading_open":
            text = headings[first] = _ANCHOR.sub("", _text(token.children or (), closed, images=False))
        elif token.type == "inline":
            text = _text(token.children or (), closed, images=has_begun)  # A logo may stand above the title.
        else:
            continue
        has_begun = has_begun or bool(text.strip())
        pieces = text.split("\n")
        for number in range(first, end):
            piece = pieces[number - first].rstrip() if number - first < len(pieces) else ""
            shown.setdefault(number, []).append(piece)
    # A line that no token covers is a rule, an underline or the like. If it has words it is nested too deep to parse.
    return [
        Part("\t".join(shown.get(number, [line] if re.search(r"[^\W_]", line) else [])), headings.get(number, ""))
        for number, line in enumerate(typed)
    ]


def _text(tokens: Sequence[Token], closed: set[str], *, images: bool) -> str:
    return _WIKI_LINK.sub(r"\2", "".join(_pieces(tokens, closed, images)))


def _pieces(tokens: Sequence[Token], closed: set[str], images: bool) -> Iterator[str]:
    in_link = False
    for token in tokens:
        if token.type in ("link_open", "link_close"):
            in_link = token.type == "link_open"
        elif token.type in ("softbreak", "hardbreak"):
            yield "\n"
        elif token.type == "html_inline":
            yield _untagged(token.content, closed)
        elif token.type == "image":
            if images and not in_link:  # An image in a link is a badge.
                yield from _pieces(token.children or (), closed, images)
        else:
            yield token.content.replace("\n", " ") + "\n" * token.meta.get("line_breaks", 0)


def _untagged(markup: str, closed: set[str]) -> str:
    """A bare tag that needs an end tag, and has none in the file, is a <placeholder> and stays."""

    def shown(tag: re.Match[str]) -> str:
        if (bare := _BARE_TAG.match(tag[0])) and bare[1].lower() not in closed:
            return tag[0]
        return "\n" * tag[0].count("\n") or ("" if _WITHIN_A_WORD.match(tag[0]) else " ")

    return _TAG.sub(shown, markup)


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:  # A link that is refused would stay in the text, base64 and all.
        return True

    def normalizeLink(self, url: str) -> str:
        return url


def _code_span(state: rules_inline.StateInline, silent: bool) -> bool:
    """Notes the line breaks that the library turns into spaces."""
    start, count = state.pos, len(state.tokens)
    found = rules_inline.backtick(state, silent)
    if len(state.tokens) > count:
        state.tokens[-1].meta["line_breaks"] = state.src.count("\n", start, state.pos)
    return found


_PARSER = _Parser("commonmark", {"inline_definitions": True, "store_labels": True}).enable(["table", "strikethrough"])
_PARSER.disable("text_join")  # It would make an escaped # look like a typed one.
_PARSER.inline.ruler.at("backticks", _code_span)
