"""What every part of `Index` works with."""

from bm25db.learning.log import FeatureLog
from bm25db.live import LiveStore


class IndexBase:
    _live: LiveStore
    log: FeatureLog
