"""Why a document has its score."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True)
class Explanation:
    """A value, how it was made, and the values that it was made from. `str` draws the tree."""

    value: float
    description: str
    details: tuple["Explanation", ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """The tree as plain values, with the keys "value", "description" and "details"."""
        return asdict(self)

    def __str__(self) -> str:
        return "\n".join("  " * depth + line for depth, line in self.lines())

    def lines(self, depth: int = 0) -> Iterator[tuple[int, str]]:
        """Each node as a line of text, with its depth in the tree."""
        yield depth, f"{self.value:.7g} = {self.description}"
        for detail in self.details:
            yield from detail.lines(depth + 1)
