"""British and American spellings."""

import re
from functools import cache, lru_cache

from bm25db.analysis.lists import word_list

_ISE = re.compile(r"(?<=[a-z]{3}[iy])[sz](?=(?:e[ds]?|ers?|ing|able|ation(?:s|al|ally)?)$)")


@cache
def _listed() -> tuple[re.Pattern[str], dict[str, str]]:
    pairs = [pair.partition(":")[::2] for pair in word_list("english-spellings")]
    other = dict(pairs) | {american: british for british, american in pairs}
    return re.compile("|".join(sorted(other, key=len, reverse=True))), other


@lru_cache(4096)
def across_the_atlantic(spelling: str) -> tuple[str, ...]:
    """The word's other spelling, if it could have one. A guess that is no word finds nothing."""
    pattern, other = _listed()
    respelt = pattern.sub(lambda part: other[part[0]], spelling)
    found = {respelt, *(_ISE.sub(lambda letter: "z" if letter[0] == "s" else "s", one) for one in (spelling, respelt))}
    return tuple(sorted(found - {spelling}))
