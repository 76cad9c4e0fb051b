"""Keep an index in step with a table `articles (id, title, body, updated_at)`, and search it.

    python scripts/examples/index_sql_table.py DB sqlite:///blog.db [QUERY]

Only rows whose `updated_at` has changed are read again, and deleted rows leave the index.
"""

import sys

from bm25db import Index, SqlTable


def main(db: str, url: str, query: str = "") -> None:
    articles = SqlTable(url, "SELECT id, title, body, updated_at FROM articles", updated="updated_at")
    with Index(db, fields=["title", "body"]) as index:
        summary = index.sync(articles)
        print(f"{summary.added} added, {summary.changed} changed, {summary.removed} removed")
        for hit in index.search(query):
            print(f"{hit.score:5.2f} {hit.document['title']!r}")
    sys.exit("\n".join(failure.message for failure in summary.failures) or None)


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) in (3, 4) else sys.exit(__doc__)
