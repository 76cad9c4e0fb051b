"""The option `facets` -> what to count."""

from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from bm25db.document.checks import check_of, count
from bm25db.document.values import DATE, NUMBER, kinds_of, order_key, period_of
from bm25db.errors import OptionError
from bm25db.query.filters import Operand, check_key, check_operand

MAX_EDGES = 1000


class Facet(Struct, frozen=True):
    key: str
    most: int | None = None  # Only so many of the commonest values.
    period: str = ""  # Count by year, month or day.
    edges: tuple[Operand, ...] = ()  # Count by range, from each of these up to the next.
    exclude_own: bool = False  # Count without the condition that `where` has directly under this key.
    missing: bool = False  # Count those without a value too.


def parse_facets(name: str, given: Any) -> tuple[Facet, ...]:
    if not isinstance(given, Mapping):
        keys = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        given = dict.fromkeys(map(check_key, keys))
    return tuple((_in_full if isinstance(how, Mapping) else _facet)(check_key(key), how) for key, how in given.items())


def _in_full(key: str, settings: Mapping[str, Any]) -> Facet:
    if unknown := [name for name in settings if name not in ("by", "exclude_own", "missing")]:
        raise OptionError(f"the facet {key!r} takes 'by', 'exclude_own' and 'missing', not {unknown[0]!r:.60}")
    switches = {
        name: check_of(bool)(f"{name!r} of the facet {key!r}", value)
        for name, value in settings.items()
        if name != "by" and value is not None
    }
    return replace(_facet(key, settings.get("by")), **switches)


def _facet(key: str, how: Any) -> Facet:
    if how is None or how is True:
        return Facet(key)
    if isinstance(how, str):
        if how not in ("year", "month", "day"):
            raise OptionError(f"the facet {key!r} counts by 'year', 'month' or 'day', not by {how!r:.60}")
        return Facet(key, period=how)
    if not isinstance(how, Iterable):
        return Facet(key, most=count(f"how many values the facet {key!r} has", how))
    edges = tuple(check_operand(key, edge) for edge in how)
    places = [period.start if (period := period_of(edge)) else order_key(edge)[1] for edge in edges]
    is_alike = 0 < len(edges) <= MAX_EDGES and set.intersection({NUMBER, DATE}, *map(kinds_of, edges))
    if not is_alike or any(low >= high for low, high in pairwise(places)):
        raise OptionError(
            f"the ranges of the facet {key!r} start at up to {MAX_EDGES:,} rising numbers or dates, not {how!r:.60}"
        )
    return Facet(key, edges=edges)
