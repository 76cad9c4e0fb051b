"""The counts of a facet. Python takes True for 1 and False for 0, but filters do not, so facets must not either."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from bm25db.document.values import composed, order_key

Typed: TypeAlias = tuple[bool, Any]


def typed(value: Any) -> Typed:
    return isinstance(value, bool), composed(value) if type(value) is str else value


def commonest(counted: Counter[Typed], most: int | None) -> Mapping[Any, int]:
    least = counted.most_common(most)[-1][1] if most and counted else 0
    common = [(value, count) for value, count in counted.items() if count >= least]
    return as_mapping(sorted(common, key=lambda item: (-item[1], order_key(item[0][1])))[:most])


def as_mapping(counts: Sequence[tuple[Typed, int]]) -> Mapping[Any, int]:
    """A dict, unless that would merge a boolean with a number."""
    plain = {value: count for (_, value), count in counts}
    return plain if len(plain) == len(counts) else _TypedCounts(counts)


class _TypedCounts(Mapping[Any, int]):
    def __init__(self, counts: Sequence[tuple[Typed, int]]) -> None:
        self._counts = dict(counts)

    def __getitem__(self, value: Any) -> int:
        return self._counts[typed(value)]

    def __iter__(self) -> Iterator[Any]:
        return (value for _, value in self._counts)

    def __len__(self) -> int:
        return len(self._counts)

    def __repr__(self) -> str:
        return "{" + ", ".join(f"{value!r}: {count}" for value, count in self.items()) + "}"
