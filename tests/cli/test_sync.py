from pathlib import Path


def test_flags_are_stored_until_they_are_reset(run):
    Path("notes").mkdir()
    for name in ("a.txt", "salary.txt", ".hidden"):
        Path("notes", name).write_text("a b c d")
    assert run("sync", "db", "notes", "--exclude", "salary.txt", "--passages", 2, "--hidden").out == "2 added\n"
    assert run("sync", "db", "notes").out == "0 added, 2 unchanged\n"
    assert run("sync", "db", "notes", "--no-hidden").out == "0 added, 1 removed, 1 unchanged\n"
    assert run("sync", "db", "notes", "--reset", "exclude,passages").out == "1 added, 1 changed\n"


def test_a_tables_flags_are_stored(run):
    Path("a.csv").write_text('sku,zip,text\na,12,"open\nb,1,too,many\n')
    run("sync", "db", "a.csv", "--id", "sku", "--type", "zip=text", "--no-quoted", "--skip-bad")
    assert run("sync", "db", "a.csv").out == "0 added, 1 unchanged, 1 failed\n"
    run("sync", "db", "a.csv", "--reset", "type")
    assert run("get", "db", "a").json["zip"] == 12


def test_a_dry_run_leaves_no_file(run):
    Path("a.jsonl").write_text('{"id": 1}')
    assert run("sync", "db", "a.jsonl", "--name", "n", "--dry-run").out == "would add: 1 in n\n1 added\n"
    assert [path.name for path in Path().iterdir()] == ["a.jsonl"]


def test_add_expands_a_pattern_that_the_shell_left(run):
    for name in ("a", "b", "[a]"):
        Path(f"{name}.jsonl").write_text(f'{{"id": "{name}"}}')
    assert run("add", "db", "[a].jsonl").out == "1 added\n"
    assert run("add", "db", "*.jsonl").out == "2 added, 1 unchanged\n"
    assert "*.csv: no such file" in run("add", "db", "*.csv").err
