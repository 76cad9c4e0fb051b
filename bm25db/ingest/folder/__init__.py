"""A folder as a source: which of its files are taken, and the documents that they give."""
