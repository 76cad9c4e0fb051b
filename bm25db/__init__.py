"""BM25 search in one SQLite file."""
