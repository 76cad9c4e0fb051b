"""Make docs/browse.svg: `bm25db browse` on a small made-up folder, as tmux shows it. Needs tmux and the extra `tui`."""

import io
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from rich.console import Console
from rich.terminal_theme import MONOKAI
from rich.text import Text

from bm25db import Index

COLUMNS, ROWS = 96, 24
FILES = {
    "runbooks/restore.md": "# Restoring the database\n\nStop the workers first, so that nothing writes.\n\n"
    "## From last night\n\nFetch the newest backup from the vault and check its signature.\n"
    "Restore it into an empty cluster, never over the live one.\n\n"
    "## Afterwards\n\nCompare the row counts, start the workers, and take a fresh backup.\n",
    "runbooks/new-server.md": "# Setting up a server\n\nAdd it to the backup plan, and restore one file as a test.\n",
    "meetings/march.txt": "Operations, March\n\nThe restore drill took an hour. Backups of the wiki were missing.\n",
    "scripts/nightly.sh": "# Writes the backup that the restore drill reads.\n",
    "policies/retention.html": "<title>Keeping backups</title><p>We can restore any day of the last month.",
    "meetings/april.txt": "Operations, April\n\nThe new printer has arrived.\n",
}
# Rich's own template fetches a font from the network.
SVG = """<svg xml:space="preserve" viewBox="0 0 {width} {height}" xmlns="http://www.w3.org/2000/svg">
<style>
.{unique_id}-matrix {{ font-family: monospace; font-size: {char_height}px }}
{styles}
</style>
<defs>{lines}</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})">{backgrounds}<g class="{unique_id}-matrix">{matrix}</g></g>
</svg>
"""


def screen(folder: Path) -> str:
    for name, text in FILES.items():
        (folder / "ops" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "ops" / name).write_text(text)
    with Index(folder / "ops.db") as index:
        index.sync(folder / "ops", name="ops")
    tmux = ["tmux", "-u", "-f", "/dev/null", "-S", str(folder / "socket")]
    browse = [sys.executable, "-m", "bm25db", "browse", str(folder / "ops.db"), "bakup restor"]
    subprocess.run([*tmux, "new-session", "-d", "-x", str(COLUMNS), "-y", str(ROWS), *browse], check=True)
    try:
        for _ in range(100):
            shown = subprocess.check_output([*tmux, "capture-pane", "-pe"], encoding="utf-8")
            if "match 1" in shown or "match 2" in shown:
                return shown
            time.sleep(0.3)
        raise SystemExit("the preview never appeared")
    finally:
        subprocess.run([*tmux, "kill-server"], check=False)


if __name__ == "__main__":
    console = Console(record=True, width=COLUMNS, file=io.StringIO())
    with tempfile.TemporaryDirectory() as folder:
        console.print(Text.from_ansi(screen(Path(folder)).rstrip("\n")))
    console.save_svg(str(Path(__file__).parents[2] / "docs/browse.svg"), title="", theme=MONOKAI, code_format=SVG)
