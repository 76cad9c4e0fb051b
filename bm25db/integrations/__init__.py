"""Adapters for language models. Each needs its own extra, and calls only the public methods of an index."""
