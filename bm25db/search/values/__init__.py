"""Filters, facets and orders, on the stored values of each key."""
