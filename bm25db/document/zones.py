"""What the user's clock showed at some moments."""

import time
from bisect import bisect_left
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any, TypeAlias
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

from bm25db.arrays import Integers
from bm25db.document.values import DAY
from bm25db.errors import OptionError

Zone: TypeAlias = tzinfo | None  # None is the machine's.

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_CHANGES: dict[str, tuple[list[int], list[int]]] = {}


def check_zone(name: str, value: Any) -> tzinfo:
    if isinstance(value, tzinfo):
        return value
    try:
        return datetime.strptime(value, "%z").tzinfo or UTC if value[:1] in ("+", "-") else ZoneInfo(value)
    except (ZoneInfoNotFoundError, ValueError, TypeError, OSError, KeyError):
        raise OptionError(
            f"{name} is a tzinfo, or a name such as 'Europe/Paris' or '+02:00', not {value!r:.60}"
        ) from None


def offset_at(moment: int, zone: Zone) -> int:
    """How far the zone is ahead of UTC. Both are in microseconds."""
    first_day = -700_000 if zone else 2  # Windows knows no local time before 1970.
    within_range = min(max(moment, first_day * DAY), 370_000 * DAY)
    return ((_EPOCH + within_range * _MICROSECOND).astimezone(zone).utcoffset() or timedelta()) // _MICROSECOND


def wall_clock(moments: Integers, zone: Zone) -> Integers:
    """The zone is asked about each day, and about each moment only on a day when its clocks changed."""
    days, day_of_moment = np.unique(moments // DAY, return_inverse=True)
    offset_by_day = {day: offset_at(day * DAY, zone) for day in {*days.tolist(), *(days + 1).tolist()}}
    morning, night = (np.array([offset_by_day[day] for day in some.tolist()], np.int64) for some in (days, days + 1))
    offsets = morning.take(day_of_moment)
    changing = (morning != night).take(day_of_moment).nonzero()[0]
    offsets[changing] = [offset_at(moment, zone) for moment in moments.take(changing).tolist()]
    local: Integers = moments + offsets
    return local


def name_of(zone: Zone) -> str:
    return repr(zone or (time.tzname, time.timezone))


def changes(zone: Zone) -> tuple[list[int], list[int]]:
    """The moments from 1900 to 2100 at which the zone's clocks change, and its offsets before, between and after."""
    if (name := name_of(zone)) not in _CHANGES:
        weeks = range(-25_567 * DAY, 47_482 * DAY, 7 * DAY)
        moments, offsets = [], [offset_at(weeks[0], zone)]
        for week in weeks:
            if (offset := offset_at(week + weeks.step, zone)) != offsets[-1]:
                within = range(week, week + weeks.step)
                moments.append(week + bisect_left(within, True, key=lambda one: offset_at(one, zone) != offsets[-1]))
                offsets.append(offset)
        _CHANGES[name] = moments, offsets
    return _CHANGES[name]
