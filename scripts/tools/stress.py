"""Strike writers with faults at random moments, then run four at once beside searching threads.

The faults are kills, SIGINT, SIGTERM and full disks, during writes and their folds, loads with workers, migrations,
backups and restores. After each, every document is compared with what the index must hold, and `check` runs.
Exits 1 if anything is lost.
"""

import argparse
import random
import sys
import tempfile
from itertools import chain
from pathlib import Path

from stressing.crowd import crowd
from stressing.faults import faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--faults", type=int, default=10_000, help="how many faults (10,000)")
    parser.add_argument("--seconds", type=float, default=60, help="how long the four writers run (60)")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    failed = False
    with tempfile.TemporaryDirectory() as name:
        folder, chance = Path(name), random.Random(arguments.seed)
        for problem in chain(faults(folder, arguments.faults, chance), crowd(folder, arguments.seconds)):
            print(problem, flush=True)
            failed = True
    if failed:
        sys.exit(1)
    print("no lost commit, torn read or failed check")


if __name__ == "__main__":
    main()
