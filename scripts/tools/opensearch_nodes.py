"""Run a command beside throwaway OpenSearch nodes on 127.0.0.1. BM25DB_TEST_OPENSEARCH tells it their address.

    python scripts/tools/opensearch_nodes.py PREFIX COMMAND...

PREFIX is a conda environment with OpenSearch in it: `micromamba create -p PREFIX -c conda-forge opensearch`.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple


class Node(NamedTuple):
    host: str
    process: subprocess.Popen[bytes]


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def start(prefix: Path, folder: Path, ports: tuple[int, int], peers: list[int], heap: str) -> Node:
    home = prefix / "libexec/opensearch"
    (home / "plugins").mkdir(exist_ok=True)
    config = shutil.copytree(home / "config", folder / "config")
    options = config / "jvm.options"
    options.write_text(options.read_text().replace("logs/", f"{folder}/"))
    settings = {
        "node.name": f"node{ports[1]}",
        "node.attr.zone": f"zone{peers.index(ports[1])}",
        "network.host": "127.0.0.1",
        "http.port": ports[0],
        "transport.port": ports[1],
        "discovery.seed_hosts": [f"127.0.0.1:{port}" for port in peers],
        "cluster.initial_cluster_manager_nodes": [f"node{port}" for port in peers],
        "cluster.routing.allocation.disk.threshold_enabled": False,
        "path.data": str(folder / "data"),
        "path.logs": str(folder),
    }
    (config / "opensearch.yml").write_text("".join(f"{key}: {json.dumps(value)}\n" for key, value in settings.items()))
    user = "nobody" if os.geteuid() == 0 else None  # The server refuses to run as root.
    for path in (folder, *folder.rglob("*")) if user else ():
        shutil.chown(path, user)
    environment = os.environ | {
        "OPENSEARCH_JAVA_HOME": str(prefix / "lib/jvm"),
        "OPENSEARCH_PATH_CONF": str(config),
        "OPENSEARCH_JAVA_OPTS": f"-Xms{heap} -Xmx{heap}",
        "OPENSEARCH_TMPDIR": str(folder),
    }
    with (folder / "output").open("wb") as output:
        process = subprocess.Popen(
            [home / "bin/opensearch"],
            env=environment,
            user=user,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    return Node(f"127.0.0.1:{ports[0]}", process)


def is_ready(node: Node, count: int) -> bool:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(f"http://{node.host}/_cluster/health?wait_for_nodes={count}&timeout=1s", timeout=5):
            return True
    except OSError:
        return False


@contextmanager
def running(prefix: Path, count: int = 1, heap: str = "1g") -> Iterator[list[Node]]:
    ports, nodes = free_ports(2 * count), list[Node]()
    with tempfile.TemporaryDirectory() as name:
        (work := Path(name)).chmod(0o755)
        try:
            for number, own in enumerate(zip(ports[:count], ports[count:], strict=True)):
                nodes.append(start(prefix.resolve(), work / str(number), own, ports[count:], heap))
            deadline = time.monotonic() + 400
            while not all(is_ready(node, count) for node in nodes):
                if time.monotonic() > deadline or any(node.process.poll() is not None for node in nodes):
                    sys.exit("OpenSearch did not start:\n" + (work / "0/output").read_text()[-3000:])
                time.sleep(0.5)
            yield nodes
        finally:
            for node in nodes:
                node.process.kill()
                node.process.wait()


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    with running(Path(sys.argv[1])) as (node,):
        status = subprocess.call(sys.argv[2:], env=os.environ | {"BM25DB_TEST_OPENSEARCH": f"http://{node.host}"})
    sys.exit(status)
