"""Completing a half-typed filter: the name of an operator, or a value that visible documents have."""

from collections import Counter

import regex

from bm25db.arrays import Mask
from bm25db.document.values import BOOLEAN, DATE, NUMBER, TEXT, as_written, caseless, collation
from bm25db.query.box.keys import Keys, Value
from bm25db.query.box.operands import DAYS_AGO
from bm25db.query.facets import Facet
from bm25db.query.filters import Like, OneOf, Prefix, parse_filter
from bm25db.search.values import columns, texts
from bm25db.search.values.facets import count_facet, count_values
from bm25db.store import Reader

LONGEST_VALUE = 100  # Characters. A longer text is prose, of which only words are completed.

_LAST_VALUE = regex.compile(
    r"""(?<![^\s(]) [+-]? (?P<name>[^\s:()"+-][^\s:()"]*+) : (?P<relation>=|[<>]=?)?+
    (?: \( (?: [^()]*\s )? [+-]? (?P<relation>=|[<>]=?)?+ )?
    (?P<value> "(?P<typed>[^"]*+) | (?P<typed>[^\s()"]*+) ) \Z""",
    regex.VERBOSE,
)
_LAST_NAME = regex.compile(r"(?r)(?<=(?:^|[\s(])[+-]?)\p{L}[\w.-]{0,100}\Z")
_NEEDS_QUOTES = regex.compile(r"[\s()*~^]|^[=<>]|^[+-](?![0-9])|^//|^(?:AND|OR|NOT)$")
_QUOTES = regex.compile('["“”„«»＂]')


def values(reader: Reader, keys: Keys, text: str, allowed: Mask, limit: int) -> list[str] | None:
    """The text with each value that its last filter could get, commonest first. None if it ends in mere words."""
    last = _LAST_VALUE.search(text) if ":" in text else None
    if not (last and keys.knows(name := last["name"])) or text.count('"', 0, last.start("value")) % 2:
        return None
    typed, relation, field = last["typed"], last["relation"] or "", keys.field(name)
    if field and any(reader.has_long_values(segment, field) for segment in reader.segments):
        return [] if relation else None
    blanks = keys.blanks(name)
    counts: Counter[str] = Counter()
    dates = []
    for key in dict.fromkeys([blank.key for blank in blanks] or filter(None, [keys.key(name)])):
        if DATE in keys.kinds(key):
            dates += _dates(reader, keys, name, key, Value(relation, typed), allowed)
        if not blanks or any(isinstance(blank, OneOf | Prefix) and blank.key == key for blank in blanks):
            counts += _starting(reader, key, typed, allowed, max(limit, 1))
    found = list(counts)
    found.sort(key=lambda value: (not caseless(value).startswith(caseless(typed)), -counts[value], collation(value)))
    fixed = [rest for rest in keys.fixed(name) if rest.startswith(typed.lower())]
    found = [*(rest for rest in fixed if _finds(reader, keys, f"{name}:{rest}".lower(), allowed)), *dates, *found]
    before, is_quoted = text[: last.start("value")], last["value"] != typed
    written = [f'"{value}"' if is_quoted or _NEEDS_QUOTES.search(value) else value for value in dict.fromkeys(found)]
    return [before + value for value in written] or (None if field else [])


def operators(reader: Reader, keys: Keys, text: str, allowed: Mask) -> list[str]:
    """The text with its last word completed to each operator that starts so."""
    if not (keys.operators and (last := _LAST_NAME.search(text))):
        return []
    names = [name for name in keys.operators if name.startswith(last[0].lower())]
    return [
        text[: last.start()] + (name if ":" in name else name + ":")
        for name in names
        if ":" not in name or _finds(reader, keys, name, allowed)
    ]


def _starting(reader: Reader, key: str, typed: str, allowed: Mask, limit: int) -> Counter[str]:
    """The commonest values that start so and, if those are too few, the commonest texts with words that do."""

    def commonest(like: Like, kinds: tuple[int, ...], most: int) -> Counter[str]:
        """Some values cannot be typed, so more are asked for until enough are left."""
        counts = count_values(reader, key, allowed, most, lambda one: texts.codes_like(reader, one, like, kinds))
        written = ((as_written(value), count) for value, count in counts.items())
        fit = Counter({one: n for one, n in written if 0 < len(one) <= LONGEST_VALUE and not _QUOTES.search(one)})
        return commonest(like, kinds, 8 * most) if most == len(counts) and len(fit) < 2 * limit else fit

    found = commonest(Like(key, "start", typed), (NUMBER, TEXT, BOOLEAN), 4 * limit)
    return found if len(found) >= limit else found | commonest(Like(key, "unfinished words", typed), (TEXT,), 4 * limit)


def _finds(reader: Reader, keys: Keys, operator: str, allowed: Mask) -> bool:
    return bool((columns.passing(reader, parse_filter(keys.operators[operator])) & allowed).any())


def _dates(reader: Reader, keys: Keys, name: str, key: str, value: Value, allowed: Mask) -> list[str]:
    """Today and yesterday if they find anything; then years, a year's months or a month's days, the latest first."""
    before, dots, typed = value.text.rpartition("..")
    named = [
        day
        for day in DAYS_AGO
        if day.startswith(typed.lower())
        and (found := keys.filter(name, value._replace(text=before + dots + day)))
        and (columns.passing(reader, found) & allowed).any()
    ]
    period = "year" if len(typed) < len("2024") else "month" if len(typed) < len("2024-01") else "day"
    periods = [one for one in count_facet(reader, Facet(key, period=period), allowed, None) if one.startswith(typed)]
    return [before + dots + end for end in (*named, *reversed(periods))]
