"""Typed text, filters and requests -> a query tree. Nothing here reads the index."""
