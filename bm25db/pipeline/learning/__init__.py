"""Learning to rank: features and the ranker."""

from typing import TYPE_CHECKING

import lazy_loader

if TYPE_CHECKING:
    from bm25db.pipeline.learning import features, ranker

__all__ = ["features", "ranker"]  # Each is imported on first use, since a search needs none.
__getattr__, __dir__, _ = lazy_loader.attach(__name__, __all__)
