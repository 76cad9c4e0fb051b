"""A SQL table or query as a source."""
