"""The vector of a query, for front ends whose queries bring their own or say what to embed."""

from collections.abc import Sequence

import numpy as np

from bm25db.index import Index
from bm25db.index.searchable import Searchable


def query_vector(index: Searchable, given: object, texts: Sequence[str]) -> object:
    """The given one, or else the mean of the texts' vectors. None if the index has no vectors to compare it with."""
    if not isinstance(index, Index) or (given is None and not texts):
        return None
    with index._live.read(False) as reader:
        if reader.settings.embedding is None:
            return None
        if given is not None:
            return given
        return np.vstack([index._live.embeddings.of_query(reader, text, None) for text in texts]).mean(axis=0)
