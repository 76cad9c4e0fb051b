"""Runs before a frozen program's own code. Such a program has no interpreter to start, so it is its own child."""

import sys

if sys.argv[1:] == ["--bm25db-child"]:
    from bm25db.ingest.child import serve

    serve()
