"""Time a first sync of a folder and an unchanged one, beside Recoll: python scripts/benchmarks/folder_sync.py FOLDER

It needs Linux or macOS, and `recollindex` with its helpers (Debian's recollcmd and poppler-utils). The figures are
seconds of processor time, child processes included.
"""

import argparse
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path


def processor_seconds(command: list[str]) -> float:
    def spent() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = spent()
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if "Traceback" in done.stderr or done.returncode not in (0, 1):  # A sync with a damaged file ends with 1.
        sys.exit(done.stderr)
    return spent() - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--workers", default="1", help="of the sync; Recoll gets one thread")
    arguments = parser.parse_args()
    if not shutil.which("recollindex"):
        sys.exit("recollindex is missing: apt install recollcmd poppler-utils")
    folder = arguments.folder.resolve()
    with tempfile.TemporaryDirectory() as work:
        Path(work, "recoll.conf").write_text(f'topdirs = "{folder}"\nthrQSizes = -1 -1 -1\nnoaspell = 1\n')
        sync = ["sync", f"{work}/index.db", str(folder), "--workers", arguments.workers]
        ours, recoll = [sys.executable, "-m", "bm25db", *sync], ["recollindex", "-c", work]
        print(f"{'':10} {'bm25db':>8} {'Recoll':>8} {'ratio':>6}")
        for run in ("first", "unchanged"):
            own, other = processor_seconds(ours), processor_seconds(recoll)
            print(f"{run:10} {own:8.2f} {other:8.2f} {own / other:6.2f}")


if __name__ == "__main__":
    main()
