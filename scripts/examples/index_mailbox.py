"""Index an mbox file and search it, with one hit for each thread.

    python scripts/examples/index_mailbox.py DB MAILBOX.mbox [QUERY]

Run it again after more mail has come: unchanged messages are not written again.
"""

import email.policy
import hashlib
import mailbox
import sys
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from selectolax.lexbor import LexborHTMLParser

from bm25db import Index


def messages(path: str) -> Iterator[dict[str, Any]]:
    with closing(mailbox.mbox(path, create=False)) as box:
        for key in box.iterkeys():
            data = box.get_bytes(key)
            message = email.message_from_bytes(data, policy=email.policy.default)
            id = str(message["Message-ID"] or "").strip() or hashlib.sha256(data).hexdigest()
            body = message.get_body(("plain", "html"))
            text = body.get_content() if body else ""
            yield {
                "id": id,
                "title": str(message["Subject"] or ""),
                "from": str(message["From"] or ""),
                "text": LexborHTMLParser(text).text(separator=" ")
                if body and body.get_content_subtype() == "html"
                else text,
                "date": getattr(message["Date"], "datetime", None),
                "thread": [*str(message["References"] or "").split(), id][0],
            }


def main(db: str, path: str, query: str = "") -> None:
    with Index(db, fields=["title", "from", "text"]) as index:
        print(index.add_many(messages(path)))
        for hit in index.search(query, diversify="thread"):
            print(f"{hit.score:5.2f} {hit.document['title']!r}")


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) in (3, 4) else sys.exit(__doc__)
