"""Indexing the rows of an application's tables, and keeping up with their changes."""
