"""Load a corpus into three OpenSearch nodes, kill one halfway, and look for every document that was acknowledged.

    python scripts/tools/kill_a_node.py PREFIX CORPUS.jsonl [LOG]

PREFIX is as for opensearch_nodes.py, and make_corpus.py writes the corpus. A log of queries is timed at the end.
"""

import argparse
import json
import sys
import threading
import time
from itertools import islice
from pathlib import Path
from statistics import quantiles

from opensearch_nodes import running

from bm25db import Cluster

BATCH = 5000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("prefix", type=Path)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("log", type=Path, nargs="?")
    arguments = parser.parse_args()
    documents = [json.loads(line) for line in arguments.corpus.read_bytes().splitlines()]
    with running(arguments.prefix, 3) as nodes:
        url = f"http://{','.join(node.host for node in nodes)}/corpus"
        with Cluster(url, ["title", "text"], shards=3, replicas=1, timeout=120) as cluster:
            waiting, acknowledged, longest, started = iter(documents), 0, 0.0, time.monotonic()
            while batch := list(islice(waiting, BATCH)):
                if acknowledged <= len(documents) // 2 < acknowledged + len(batch):
                    threading.Timer(1, nodes[0].process.kill).start()  # In the middle of this call.
                before = time.monotonic()
                cluster.add_many(batch)
                acknowledged, longest = acknowledged + len(batch), max(longest, time.monotonic() - before)
            print(f"{acknowledged:,} documents acknowledged in {time.monotonic() - started:.0f} s")
            print(f"the longest call of {BATCH:,} took {longest:.0f} s")
            print(f"the killed node ended with {nodes[0].process.wait()}")
            missing = {str(document["_id"]): document for document in documents}
            for found in cluster:
                if missing.get(str(found["_id"])) == found:
                    del missing[str(found["_id"])]
            print(f"{len(missing):,} missing or changed; the index counts {len(cluster):,}")
            if arguments.log:
                time_queries(cluster, arguments.log.read_text("utf-8").splitlines())
    sys.exit(bool(missing))


def time_queries(cluster: Cluster, queries: list[str]) -> None:
    """The first half warms the server up."""
    times = []
    for query in queries:
        started = time.perf_counter()
        cluster.search(query, snippets=True)
        times.append(1000 * (time.perf_counter() - started))
    percentiles = quantiles(times[len(times) // 2 :], n=100, method="inclusive")
    print(f"a search with snippets takes {percentiles[49]:.0f} ms, and {percentiles[98]:.0f} at the 99th percentile")


if __name__ == "__main__":
    main()
