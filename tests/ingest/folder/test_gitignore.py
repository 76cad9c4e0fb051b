"""A sync takes the files that git itself lists."""

import os
import random
import shutil
import subprocess

import pytest

from bm25db.errors import SourceError
from bm25db.ingest.folder.crawl import Folder

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git to compare with")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("GIT_", "XDG_CONFIG_HOME"))]:
        monkeypatch.delenv(name)
    for name, value in {"HOME": tmp_path, "USERPROFILE": tmp_path, "GIT_CONFIG_NOSYSTEM": 1}.items():
        monkeypatch.setenv(name, str(value))
    (tmp_path / ".config/git").mkdir(parents=True)
    return tmp_path


def git(folder, *arguments):
    return subprocess.run(["git", "-C", folder, *arguments], check=True, capture_output=True).stdout.decode()


def listed(folder):
    return set(git(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0")) - {""}


def taken(folder, **options):
    return {item.key for item in Folder(folder, hidden=True, **options).scan({}, [])}


@pytest.mark.parametrize(
    ("config", "left_out"),
    [
        ("", "usual.txt"),
        ("[core]\nexcludesFile = ~/named", "named.txt"),
        ("[include]\npath = more", "named.txt"),
        ('[includeIf "gitdir:~/notes/"]\npath = more', "named.txt"),
        ('[includeIf "gitdir/i:NOTES/"]\npath = more', "named.txt"),
        ('[includeIf "gitdir:~/other/"]\npath = more', "usual.txt"),
        ('[includeIf "onbranch:work/"]\npath = more', "named.txt"),
        ('[includeIf "hasconfig:remote.*.url:/srv/**"]\npath = more', "named.txt"),
    ],
)
def test_the_users_own_rules_hold(home, root, write, config, left_out):
    (home / ".config/git/ignore").write_text("usual.txt")
    (home / "named").write_text("named.txt")
    (home / "more").write_text("[Core]\nexcludesfile = ~/named\n")
    git(root, "init", "-b", "work/one")
    git(root, "remote", "add", "origin", "/srv/a/b.git")
    (home / ".gitconfig").write_text(config + "\n")
    names = {write(f"sub/{name}").name for name in ("usual.txt", "named.txt", "a.txt")}
    assert taken(root / "sub") == listed(root / "sub") == names - {left_out}


@pytest.mark.parametrize("layout", ["--index-version=2", "--index-version=4", "--split-index"])
@pytest.mark.parametrize("hashes", ["sha1", "sha256"])
def test_a_tracked_file_is_not_ignored(root, write, layout, hashes):
    git(root, "init", f"--object-format={hashes}")
    write(".gitignore", "*.log\nbuild/\n!b.txt")
    for name in ("a.log", "b.log", "build/deep/a.txt", "build/deep/b.txt"):
        write(name)
    git(root, "add", "-f", "a.log", "build/deep/a.txt")
    git(root, "update-index", *layout.split("="))
    assert taken(root) == listed(root) == {".gitignore", "a.log", "build/deep/a.txt"}
    assert "build/deep/b.txt" in taken(root, exclude="!build/")


def test_a_nested_repository_starts_afresh(root, write):
    write(".gitignore", "*.log")
    write("inner/a.log")
    write("a.log")
    git(root, "init")
    git(root / "inner", "init")
    assert taken(root) == {".gitignore", *(f"inner/{path}" for path in listed(root / "inner"))}
    assert "inner/a.log" in taken(root)


@pytest.mark.parametrize("ignore_case", ["true", "false"])
def test_random_rules(root, write, ignore_case):
    git(root, "init")
    git(root, "config", "core.ignoreCase", ignore_case)
    for folder in ("", "a/", "a/b/", "Up/", "Up/a/"):
        for name in ("x.log", "Y.LOG", "ab", "c d", "[x]", "#n", "!n"):
            write(folder + name)
    git(root, "add", "a/b/x.log")
    parts = [
        "*",
        "**",
        "a",
        "b",
        "up",
        "*.log",
        "?b",
        "[a-b]*",
        "[!a]*",
        "c\\ d ",
        "\\[x]",
        "\\#n",
        "#n",
        "[[:punct:]]n",
    ]
    parts += ["***", "", "[", "[x]", "ab\\", "a\x0cb", "{a,b}", "\\!n", "."]
    pick = random.Random(1)

    def rule():
        path = "/".join(pick.choices(parts, k=pick.choice([1, 1, 2, 3])))
        return pick.choice(["", "", "!"]) + pick.choice(["", "", "/"]) + path + pick.choice(["", "", "/"])

    for _ in range(50):
        rules = {file: [rule() for _ in range(4)] for file in (".gitignore", "a/.gitignore", ".git/info/exclude")}
        for file, lines in rules.items():
            write(file, "\n".join(lines))
        assert taken(root) == listed(root), rules


def test_no_program_of_the_config_is_run(root, write, home):
    git(root, "init")
    write(".gitignore", "*.log")
    write("a.log")
    git(root, "add", ".gitignore")
    git(root, "config", "core.fsmonitor", f"touch '{(home / 'ran').as_posix()}'")
    assert taken(root) == {".gitignore"}
    assert not (home / "ran").exists()


def test_a_broken_config_exposes_nothing(root, write):
    write(".git/config", "[core")
    with pytest.raises(SourceError, match=r"config cannot be read.*gitignore=False"):
        taken(root)
