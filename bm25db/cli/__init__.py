"""The command line: `bm25db VERB DB ...`. Commands only translate flags and print."""

import errno
import io
import os
import sys
import warnings
from importlib import import_module
from inspect import signature
from typing import Any

import typer
from typer.core import TyperGroup

from bm25db import __version__
from bm25db.cli.output import note, safe
from bm25db.errors import Error, OptionError, censored

# The module of each verb, under the heading that `--help` gives it.
VERBS = {
    "documents": ("add", "sync", "get", "update", "delete", "export"),
    "searching": ("search", "count", "ids", "highlight", "explain", "suggest", "correct", "similar", "request"),
    "browse": ("browse",),
    "settings": ("configure", "synonyms", "rule"),
    "ranking": ("evaluate", "compare", "tune", "embed", "train", "log", "feedback"),
    "agents": ("mcp",),
    "admin": ("stats", "terms", "analyze", "check", "rebuild", "optimize", "backup", "restore", "copy", "migrate"),
}


class _Verbs(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        """A usage error repeats the argument that is out of place, which may be a URL with a password."""
        try:
            return super().invoke(ctx)
        except Exception as error:
            if isinstance(message := vars(error).get("message"), str):
                vars(error)["message"] = censored(message)
            raise


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"bm25db {__version__}")
        raise typer.Exit


def application(first: str = "") -> typer.Typer:
    """If the first argument is a verb, only that one is built, which is much faster."""
    every = [(module, verb) for module, verbs in VERBS.items() for verb in verbs]
    named = [pair for pair in every if pair[1] == first]
    app = typer.Typer(
        cls=_Verbs,
        add_completion=not named,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["--help", "-h"]},
    )

    @app.callback()
    def root(_: bool = typer.Option(False, "--version", callback=_show_version, help="Show the version.")) -> None:
        """BM25 search in one SQLite file. Try: bm25db sync notes.db FOLDER, then bm25db search notes.db WORDS."""

    for module, verb in named or every:
        app.command(rich_help_panel=module.title())(getattr(import_module(f"{__name__}.{module}"), verb))
    return app


def _run(arguments: list[str]) -> None:
    """A search or sync without flags has nothing to parse, and Typer takes longer to prepare than a search takes."""
    given: dict[str, Any]
    match [] if any(word.startswith("-") for word in arguments) else arguments:
        case ["search", db, *words]:
            command, given = import_module(f"{__name__}.searching").search, {"query": words}
        case ["sync", db, *source] if len(source) < 2:
            command, given = import_module(f"{__name__}.documents").sync, {"source": next(iter(source), None)}
        case _:
            sys.exit(application(*arguments[:1])(arguments, prog_name="bm25db"))
    defaults = {name: parameter.default for name, parameter in signature(command).parameters.items()}
    try:
        command(**defaults | given | {"db": db})
    except typer.Exit as stop:
        sys.exit(stop.exit_code)
    except KeyboardInterrupt:
        sys.exit(130)
    sys.exit(0)


def _is_closed_pipe(error: Exception) -> bool:
    """Windows reports a closed pipe as an invalid argument, with no file named."""
    invalid = isinstance(error, OSError) and error.errno == errno.EINVAL and error.filename is None
    return isinstance(error, BrokenPipeError) or (invalid and os.name == "nt")


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, io.TextIOWrapper):  # JSON is UTF-8, whatever the locale.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
    try:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_: note(f"warning: {message}")
                _run(arguments)
        finally:
            sys.stdout.flush()
    except (Error, OSError) as error:
        if _is_closed_pipe(error):  # The reader, such as `head`, has seen enough.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(1)
        print(f"error: {safe(censored(str(error)))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, OptionError) else 1)
