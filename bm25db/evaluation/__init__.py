"""Judged collections, metrics, comparison and tuning. Plain values in, plain values out."""

from typing import TYPE_CHECKING

import lazy_loader

if TYPE_CHECKING:
    from bm25db.evaluation import collection, compare, metrics, tuning

__all__ = ["collection", "compare", "metrics", "tuning"]  # Each is imported on first use, since a search needs none.
__getattr__, __dir__, _ = lazy_loader.attach(__name__, __all__)
