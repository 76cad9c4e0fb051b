"""The zone of the times that a followed table stores without one."""

import re
from datetime import datetime, timezone
from typing import Any
from zoneinfo import ZoneInfo

from sqlalchemy.dialects import sqlite

from bm25db.document.values import as_date
from bm25db.document.zones import check_zone
from bm25db.errors import OptionError

UTC = "+0000"

# SQLite's functions take the current time if they are given none.
_NOW = re.compile(r"""\bcurrent_timestamp\b|\(.*['"]now['"]|\bdatetime\s*\(\s*(?:'subsec\w*'\s*)?\)""", re.DOTALL)


def zone_name(given: Any) -> str:
    """The option `stored_timezone` as it is stored."""
    zone = check_zone("stored_timezone", given)
    if isinstance(zone, timezone):
        return datetime.now(zone).strftime("%z")
    if isinstance(zone, ZoneInfo) and zone.key:
        return zone.key
    raise OptionError(f"stored_timezone is stored, so it needs a name such as 'Europe/Paris', not {given!r:.60}")


def is_filled_in_utc(default: str, mapped: Any) -> bool:
    """Whether SQLite fills a column with the current time: by its declared default, or as its `Column` says."""
    fillers = (getattr(mapped, name, None) for name in ("default", "onupdate"))
    clauses = [filler.arg for filler in fillers if filler is not None and filler.is_clause_element]
    return any(_NOW.search(sql) and "localtime" not in sql for sql in map(str.lower, [default, *map(_as_sql, clauses)]))


def _as_sql(clause: Any) -> str:
    """With its parameters in place."""
    compiled = clause.compile(dialect=sqlite.dialect(paramstyle="named"))
    return re.sub(r":(\w+)", lambda name: repr(compiled.params.get(name[1])), str(compiled))


def zoned(value: Any, zone: str) -> Any:
    """A time without a zone gets this one. If it is text, it stays text."""
    moment = as_date(value)
    if not isinstance(moment, datetime) or moment.tzinfo:
        return value
    moment = moment.replace(tzinfo=check_zone("stored_timezone", zone))
    return moment.isoformat(value[10]) if isinstance(value, str) else moment
