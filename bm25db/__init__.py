"""BM25 search in one SQLite file. `__init__.pyi` lists the public names; each is imported on first use."""

import lazy_loader

__version__ = "0.3.0.dev0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
