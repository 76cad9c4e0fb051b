"""Typed text, filters, options and requests -> one frozen plan. Nothing here reads the index."""
