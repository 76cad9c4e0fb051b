"""Print how often a remembered file is among the first three hits, on a drive made of Debian 12's packages.

    python scripts/benchmarks/known_files.py FOLDER        needs apt-get, dpkg-deb and the extras pdf and office

The packages are unpacked into FOLDER, unless it exists. The questions are model-labelled, and were written before any
search. Do not tune on them. The same text in another format counts as a wrong file.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from bm25db import Index

PACKAGES = (
    *("debian-faq", "debian-kernel-handbook", "debian-policy", "debian-refcard", "developers-reference", "docker-doc"),
    *("latex2rtf-doc", "live-manual-epub", "live-manual-odf", "maint-guide", "packaging-tutorial"),
    *("python-nbsphinx-doc", "python-odf-doc", "r-cran-officer", "r-cran-readxl"),
)
# Each with the end of the right file's path, without ".gz".
QUESTIONS = {
    "packaging tutorial slides by Lucas Nussbaum": "packaging-tutorial.pdf",
    "Debian Referenzkarte": "refcard-de-a4.pdf",
    "filesystem hierarchy standard pdf": "fhs-3.0.pdf",
    "manual for converting LaTeX equations to RTF": "latex2rtf.pdf",
    "new maintainers guide pdf": "maint-guide.en.pdf",
    "how to regenerate the initramfs": "ch-initramfs.html",
    "should I choose stable, testing or unstable": "choosing.en.html",
    "policy on shared libraries, sonames and symbols files": "ch-sharedlibs.html",
    "checking my package for errors with lintian": "checkit.en.html",
    "where do locally installed perl modules go": "ch-site.html",
    "live systems manual customizing the squashfs image and persistence": "live-manual.en.epub",
    "developer's reference epub": "developers-reference.epub",
    "manuale live personalizzare l'installazione dei pacchetti": "live-manual.it.epub",
    "odfpy programmer's interface, creating a document": "api-for-odfpy.odt",
    "manuel live construire une image iso hybride": "live-manual.fr.odt",
    "population and area of European countries Austria Belgium": "countrystatistics.ods",
    "lorem ipsum with a table of petals and sepals": "example.docx",
    "slides with an unordered list and the R logo": "example.pptx",
    "spreadsheet of famous people who died, David Bowie, Carrie Fisher": "deaths.xlsx",
    "clippy the paperclip weight": "clippy.xls",
    "iris setosa and chick feed data": "datasets.xlsx",
    "notebook about hiding cells from the output": "hidden-cells.ipynb",
    "cell execution timeout for long-running notebooks": "timeout.ipynb",
    "using a cell tag to select the gallery thumbnail": "cell-tag.ipynb",
    "Dockerfile reference ENTRYPOINT and CMD": "reference/builder.md",
    "writing a docker authorization plugin": "plugins_authorization.md",
    "remove unused docker images": "image_prune.md",
    "which engine features are deprecated": "deprecated.md",
    "list of virtual package names": "virtual-package-names-list.yaml",
    "machine-readable debian/copyright format": "copyright-format-1.0.txt",
}


def assemble(drive: Path) -> None:
    with tempfile.TemporaryDirectory() as downloads:
        subprocess.run(["apt-get", "download", *PACKAGES], cwd=downloads, check=True)
        drive.mkdir(parents=True)
        for package in Path(downloads).glob("*.deb"):
            subprocess.run(["dpkg-deb", "-x", package, drive / package.name.partition("_")[0]], check=True)


def main(drive: Path) -> None:
    if not drive.exists():
        assemble(drive)
    with Index(":memory:") as index:
        summary = index.sync(drive)
        print(f"{summary.added} files indexed, {summary.skipped} skipped, {summary.failed} failed")
        found = 0
        for question, right in QUESTIONS.items():
            ids = index.ids(question)
            ranks = [rank for rank, id in enumerate(ids, 1) if id.removesuffix(".gz").endswith(f"/{right}")]
            found += bool(ranks) and ranks[0] <= 3
            print(f"{ranks[0] if ranks else '-':>4}  {question}")
    print(f"{found} of {len(QUESTIONS)} in the top three")


if __name__ == "__main__":
    main(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
