"""Cutting a long document into passages, and putting it together again."""
