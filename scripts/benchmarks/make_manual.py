"""Turn a Debian package of HTML documentation into a collection for finding a page that one knows is there.

    python scripts/benchmarks/make_manual.py PACKAGE FOLDER        needs apt-get, dpkg-deb and selectolax

The result is in BEIR layout, with one split for each kind of query. The manual's authors wrote every query:

    titles    a page's title; that page is right (all of them, if several share it)
    headings  a section heading that only one page has
    index     an entry of the manual's own index; the pages that it points to are right
"""

import gzip
import json
import posixpath
import random
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from selectolax.lexbor import LexborHTMLParser

QUERIES = 500
GENERATED = re.compile(r"(^|/)(_modules/|translations/|genindex|bookindex|py-modindex|search\.html|contents\.html)")
FURNITURE = "script, style, nav, a.headerlink, .navheader, .navfooter, [role=navigation]"
BLOCKS = "br, dd, div, dt, h1, h2, h3, h4, h5, h6, li, p, pre, td, th"
INDEX_ENTRIES = ".indexdiv > dl > dt, .genindextable td > ul > li, td > dl > dt"


def plain(text: str) -> str:
    """Without a section number."""
    return re.sub(r"^((Chapter|Appendix|Part) \w+\.|[A-Z]?[\d.]*\d\.) ", "", " ".join(text.split()))


def read_page(html: bytes) -> tuple[str, list[str], str]:
    """Its title, its other headings and its text."""
    page = LexborHTMLParser(html)
    main = page.css_first("[role=main], #docs-body, #yui-main") or page.body
    for node in reversed(main.css(FURNITURE)):
        node.decompose()
    headings = [plain(node.text()) for node in main.css("h1, h2, h3")] or [""]
    for node in main.css(BLOCKS):
        node.insert_before("\n")
        node.insert_after("\n")
    text = "\n".join(" ".join(words) for line in main.text().split("\n") if (words := line.split()))
    return headings[0], headings[1:], text


def index_entries(root: Path) -> Iterator[tuple[str, str]]:
    """Each top-level entry of a DocBook or Sphinx index, with a page that it points to."""
    for path in [*root.glob("bookindex.html"), *root.glob("genindex*.html")]:
        for entry in LexborHTMLParser(path.read_bytes()).css(INDEX_ENTRIES):
            for nested in entry.css("ul"):
                nested.decompose()
            name = re.split(r",| \(|\(\)", " ".join(entry.text().split()))[0]
            for link in entry.css("a[href]"):
                yield name, posixpath.normpath(link.attributes["href"].partition("#")[0])


def main(package: str, out: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run(["apt-get", "download", "-qq", package], cwd=scratch, check=True)
        subprocess.run(["dpkg-deb", "-x", next(Path(scratch).glob("*.deb")), scratch], check=True)
        root = min(Path(scratch).glob("**/index.html"), key=lambda path: len(path.parts)).parent
        paths = sorted(p for p in root.glob("**/*.html") if not GENERATED.search(p.relative_to(root).as_posix()))
        pages = {p.relative_to(root).as_posix(): read_page(p.read_bytes()) for p in paths}
        entries = list(index_entries(root))

    kinds = {kind: defaultdict(set) for kind in ("titles", "headings", "index")}
    for id, (title, headings, _) in pages.items():
        kinds["titles"][title.lower()].add(id)
        for heading in headings:
            kinds["headings"][heading.lower()].add(id)
    kinds["headings"] = {
        text: ids
        for text, ids in kinds["headings"].items()
        if len(ids) == 1 and " " in text and text not in kinds["titles"]
    }
    for name, id in entries:
        if id in pages:
            kinds["index"][name].add(id)

    (out / "qrels").mkdir(parents=True, exist_ok=True)
    documents = ({"_id": id, "title": title, "text": text} for id, (title, _, text) in pages.items())
    (out / "corpus.jsonl.gz").write_bytes(gzip.compress("".join(json.dumps(d) + "\n" for d in documents).encode()))
    queries = []
    for kind, found in kinds.items():
        usable = sorted(
            text
            for text, ids in found.items()
            if re.search("[A-Za-z]{2}", text) and len(text.split()) <= 6 and len(ids) <= 3
        )
        rows = []
        for text in random.Random(1).sample(usable, min(QUERIES, len(usable))):
            queries.append({"_id": f"{kind}{len(queries)}", "text": text})
            rows += [f"{queries[-1]['_id']}\t{id}\t1\n" for id in sorted(found[text])]
        (out / f"qrels/{kind}.tsv").write_text("query-id\tcorpus-id\tscore\n" + "".join(rows), "utf-8")
    (out / "queries.jsonl").write_text("".join(json.dumps(query) + "\n" for query in queries))
    print(f"{package}: {len(pages)} pages, {len(queries)} queries")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2])) if len(sys.argv) == 3 else sys.exit(__doc__)
