"""Everything after keyword retrieval: vectors, fusion, features, learning and policy."""
