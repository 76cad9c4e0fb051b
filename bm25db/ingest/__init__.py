"""Folders, record files and SQL tables as documents, and the engine that keeps an index in step with them."""
