"""Arabic in a PDF. PDFium turns a line from right to left by letters, and so reverses those that share one glyph."""

import re
from itertools import groupby
from typing import Any

_ALEF_LAM = re.compile("[\u0622\u0623\u0625\u0627]\u0644")  # As a ligature they only exist in the other order.
_ARABIC = re.compile("[\u0621-\u06d3]+")


def page_text(page: Any) -> str:
    """The text of PDFium's text page. Only a reversed lam-alef shows that its ligatures need turning."""
    from pypdfium2 import raw

    text: str = page.get_text_bounded()
    if not _ALEF_LAM.search(text):
        return text
    places = groupby(range(page.count_chars()), page.get_charbox)
    glyphs = ["".join(chr(raw.FPDFText_GetUnicode(page, at)) for at in letters) for _, letters in places]
    if not any(map(_ALEF_LAM.fullmatch, glyphs)):
        return text
    text = "".join(glyph[::-1] if _ARABIC.fullmatch(glyph) else glyph for glyph in glyphs).replace("\0", "")
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # An emoji comes in two halves.
