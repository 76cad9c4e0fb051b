"""Which search options a cluster honours."""

from collections.abc import Mapping
from typing import Any

from bm25db.errors import UnsupportedError
from bm25db.query.options import DEFAULTS

# Any other option is refused unless it is at its default, so a new one is never ignored.
SUPPORTED = {
    *("k1", "b", "fields", "scorer", "combine", "bonuses", "tie_breaker", "proximity", "match", "fuzzy", "operators"),
    *("limit", "offset", "syntax", "prefix", "synonyms", "where", "within", "sort", "facets", "snippets", "total"),
    *("select", "timezone", "pin", "hide", "now", "diversify", "wait", "log", "spellings"),
}


def unsupported(options: Mapping[str, Any]) -> list[str]:
    """The names of those that a cluster cannot honour."""
    return [
        name
        for name, value in options.items()
        if name not in SUPPORTED and name in DEFAULTS and value is not None and not _is_default(name, value)
    ]


def _is_default(name: str, value: Any) -> bool:
    default = DEFAULTS[name]
    return (type(value) is type(default) and value == default) or (isinstance(value, list) and not value)


def refuse_unsupported(options: Mapping[str, Any]) -> None:
    if names := unsupported(options):
        raise UnsupportedError(f"a cluster cannot search with the option {names[0]!r}")
    facets = options.get("facets")
    for key, how in facets.items() if isinstance(facets, Mapping) else ():
        if isinstance(how, Mapping) and (names := [name for name in ("exclude_own", "missing") if how.get(name)]):
            raise UnsupportedError(f"a cluster cannot count the facet {key!r} with {names[0]!r}")
