"""The command that serves an index to a language model."""

import os
import signal
from typing import Any

from bm25db.cli.flags import Database, opened, search_flags


@search_flags(only=("where", "within", "fields", "select", "mode", "min_similarity", "rerank"))
def mcp(db: Database, **options: Any) -> None:
    """Serve search, get and list_files to an MCP client, read-only, on standard input and output."""
    with opened(db, create=False, readonly=True) as index:
        from bm25db.integrations.mcp import server

        def stop(*_: object) -> None:
            """KeyboardInterrupt would wait for the SDK's thread, which reads on until the input ends."""
            try:
                index.close()
            finally:
                os._exit(130)

        tools = server(index, **options)
        signal.signal(signal.SIGINT, stop)
        signal.signal(signal.SIGTERM, stop)
        tools.run()
