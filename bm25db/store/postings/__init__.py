"""The inverted index: how documents become postings, and how segments keep them."""
