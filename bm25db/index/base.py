"""What every part of `Index` works with."""

from bm25db.pipeline.learning.log import FeatureLog
from bm25db.write.live import LiveStore


class IndexBase:
    _live: LiveStore
    log: FeatureLog
