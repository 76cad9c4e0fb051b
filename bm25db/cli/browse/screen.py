"""The screen and its keys. Searches and previews run in a thread each, so typing never waits for them."""

import asyncio
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from prompt_toolkit import layout
from prompt_toolkit.application import Application, get_app, in_terminal
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import Completer, Completion, ThreadedCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.filters import has_completions
from prompt_toolkit.formatted_text import StyleAndTextTuples as Line
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.styles import Style

from bm25db import Error, Index, Results
from bm25db.cli.browse.opening import open_file
from bm25db.cli.browse.preview import Preview, styled
from bm25db.cli.output import safe

_HELP = "Enter print  ^O open  ^F facets  ^S/^R match  Tab complete  PgDn more  Esc quit"
_STYLES = {"match": "ansigreen bold", "current": "ansiblack bg:ansiyellow", "faint": "ansibrightblack"}
_TYPED: dict[str, Any] = {"prefix": True, "fuzzy": True}
_PAGE = 100
_WIDE = 136  # From so many columns on, a preview beside the hits has room for lines of 80.


def _named(key: str, value: Any) -> str:
    return safe(f"{key}: {value}" if value != "" else f"no {key}")


class _Pane(layout.UIControl):
    def __init__(self, lines: Callable[[int, int], list[Line]]) -> None:
        self.lines = lines

    def create_content(self, width: int, height: int) -> layout.UIContent:
        lines = self.lines(width, height) or [[]]
        return layout.UIContent(lines.__getitem__, len(lines), show_cursor=False)


class Browser(Completer):
    def __init__(self, index: Index, facets: dict[str, Any], options: dict[str, Any]) -> None:
        self.index, self.facets, self.options = index, facets, options
        self.hits, self.row, self.message = Results(), 0, ""
        self.labels: list[Line] = []
        self.preview: Preview | None = None
        self.narrowed: list[tuple[str, Any]] = []
        self.facet_row: int | None = None  # None while the hits are listed.
        self.threads = {"search": ThreadPoolExecutor(1), "preview": ThreadPoolExecutor(1)}
        self.tasks: dict[str, asyncio.Task[None]] = {}
        self.box = Buffer(multiline=False, completer=ThreadedCompleter(self), on_text_changed=lambda _: self.restart())
        self.app: Application[str | None] = Application(
            self._layout(), Style.from_dict(_STYLES), key_bindings=self._keys(), full_screen=True
        )
        self.app.ttimeoutlen = 0.05  # How long Esc waits for the rest of another key's code.

    def run(self, query: str) -> str | None:
        """Returns the path or else the id of the chosen hit, or None."""
        with self.threads["search"], self.threads["preview"]:
            return self.app.run(pre_run=lambda: self.box.insert_text(query) if query else self.restart())

    def get_completions(self, document: Document, complete_event: object) -> Iterator[Completion]:
        visible = {name: self.options[name] for name in ("within", "fields") if name in self.options}
        with self._reporting():
            for text in self.index.suggest(document.text_before_cursor, where=self._where(), **visible):
                yield Completion(text, -document.cursor_position, display=safe(text))

    def restart(self) -> None:
        self.row, self.facet_row = 0, None
        self._start("search", self._search(_PAGE))

    def move(self, rows: int) -> None:
        if self.facet_row is not None:
            self.facet_row = max(0, min(self.facet_row + rows, len(self._choices()) - 1))
            return
        self.row = max(0, self.row + rows)
        if self.tasks["search"].done():  # Otherwise the row is one of the hits to come.
            if len(self.hits) <= self.row < (self.hits.total or 0):
                self._start("search", self._search(2 * self.row))
            else:
                self._start("preview", self._load_preview())

    def toggle_facets(self) -> None:
        self.facet_row = 0 if self.facet_row is None else None

    async def accept(self) -> None:
        await self._settle()
        if self.facet_row is not None:
            for key, value, count in self._choices()[self.facet_row : self.facet_row + 1]:
                (self.narrowed.append if count else self.narrowed.remove)((key, value))
            self.restart()
        elif self.preview and not self.app.is_done:
            self.app.exit(result=self.preview.place().path or self.preview.hit.id)

    async def open(self) -> None:
        await self._settle()
        if self.preview:
            async with in_terminal():
                with self._reporting():
                    open_file(self.preview.place())

    async def _settle(self) -> None:
        """A key that acts on a hit means the hit of all that was typed before it."""
        while pending := [task for task in self.tasks.values() if not task.done()]:
            await asyncio.wait(pending)

    def _start(self, name: str, work: Coroutine[Any, Any, None]) -> None:
        for outdated in self.tasks.keys() & {name, "preview"}:
            self.tasks[outdated].cancel()
        self.tasks[name] = self.app.create_background_task(work)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (Error, OSError, ValueError) as error:
            self.message = str(error)
        self.app.invalidate()

    def _options(self, **own: Any) -> dict[str, Any]:
        return {**self.options, **_TYPED, "log": False, **own}

    def _where(self) -> dict[str, Any]:
        return {"and": [self.options.get("where", {}), *({key: {"eq": value}} for key, value in self.narrowed)]}

    async def _search(self, limit: int) -> None:
        query, options = self.box.text, self._options(where=self._where())
        options |= {"limit": limit, "total": True, "facets": self.facets, "select": ["title", "path"]}
        if not query.strip():
            options.setdefault("sort", "-modified")

        def search() -> tuple[Results, list[Line], str]:
            strict = self.index.search(query, match="all", **options)
            hits = strict or self.index.search(query, match="any", **options)
            names = [(hit.document.get("title", ""), hit.document.get("path", hit.id)) for hit in hits]
            rows = [f"{safe(str(title))[:60]}  {safe(str(path))[:300]}".lstrip() for title, path in names]
            marks, labels, start = self.index.highlight(query, "\n".join(rows), **_TYPED), [], 0
            for row in rows:
                middle, end = start + len(row.partition("  ")[0]), start + len(row)
                labels.append(styled(marks, start, middle) + styled(marks, middle, end, "class:faint"))
                start = end + 1
            return hits, labels, "none has every word" if hits and not strict else ""

        found: tuple[Results, list[Line], str] | None = None
        with self._reporting():
            found = await asyncio.wrap_future(self.threads["search"].submit(search))
        self.hits, self.labels, self.message = found or (Results(), [], self.message)
        self._start("preview", self._load_preview())

    async def _load_preview(self) -> None:
        self.row = max(0, min(self.row, len(self.hits) - 1))
        query, ids = self.box.text, [hit.id for hit in self.hits[self.row : self.row + 1]]

        def load() -> Preview | None:
            hits = self.index.search(query, **self._options(within=ids, match="any", snippets=True))
            return Preview(self.index, query, hits[0], _TYPED) if hits else None

        preview = None
        with self._reporting():
            preview = await asyncio.wrap_future(self.threads["preview"].submit(load))
        self.preview = preview

    def _choices(self) -> list[tuple[str, Any, int]]:
        """The chosen facet values, with no count, and then those that would narrow the hits, commonest first."""
        counted = [(key, *pair) for key, counts in self.hits.facets.items() for pair in counts.items()]
        useful = [choice for choice in counted if choice[2] != self.hits.total]
        return [(*pair, 0) for pair in self.narrowed] + sorted(useful, key=lambda choice: -choice[2])

    def _list(self, width: int, height: int) -> list[Line]:
        lines, row = self.labels, self.row
        if self.facet_row is not None:
            texts = [f"{count or '✓':>6}  {_named(key, value)}" for key, value, count in self._choices()]
            lines, row = [[("", text)] for text in texts or ["Nothing to narrow by"]], self.facet_row
        top = max(0, min(row - height // 2, len(lines) - height))
        return [
            [("ansired bold", "> "), *((f"{piece[0]} bold", piece[1]) for piece in line)]
            if at == row
            else [("", "  "), *line]
            for at, line in enumerate(lines[top : top + height], top)
        ]

    def _is_previewed(self) -> bool:
        return any(self.preview and self.preview.hit.id == hit.id for hit in self.hits[self.row : self.row + 1])

    def _status(self) -> Line:
        total = self.hits.total or 0
        chosen = "".join(f" [{_named(*pair)}]" for pair in self.narrowed)
        count = f"  {min(self.row + 1, total):,}/{total:,}"
        return [("ansiyellow", count), ("ansicyan", chosen), ("ansired", f" {safe(self.message)}")]

    def _layout(self) -> layout.Layout:
        def pane(lines: Callable[[int, int], list[Line]], **options: Any) -> layout.Window:
            return layout.Window(_Pane(lines), **options)

        hits = pane(self._list, width=layout.D(weight=2), height=layout.D(weight=2))
        larger = {"width": layout.D(weight=3), "height": layout.D(weight=3)}
        preview = pane(lambda *size: self.preview.lines(*size) if self.preview else [], wrap_lines=True, **larger)
        preview.style = lambda: "" if self._is_previewed() else "class:faint"  # A huge document takes a moment.
        wide = layout.VSplit([hits, preview], padding=1, padding_char="│", padding_style="class:faint")
        narrow = layout.HSplit([hits, preview], padding=1, padding_char="─", padding_style="class:faint")
        rows = [
            layout.Window(layout.BufferControl(self.box), height=1, get_line_prefix=lambda *_: [("ansiblue", "> ")]),
            pane(lambda *_: [self._status()], height=1),
            layout.DynamicContainer(lambda: wide if get_app().output.get_size().columns >= _WIDE else narrow),
            pane(lambda *_: [[("class:faint", _HELP)]], height=1),
        ]
        menu = layout.Float(layout.CompletionsMenu(max_height=10), left=1, top=1)
        return layout.Layout(layout.FloatContainer(layout.HSplit(rows), [menu]))

    def _keys(self) -> KeyBindings:
        actions: dict[str, Callable[[Any], Any]] = {
            "up c-p": lambda _: self.move(-1),
            "down c-n": lambda _: self.move(1),
            "c-s s-down": lambda _: self.preview.go_to(self.preview.match + 1) if self.preview else None,
            "c-r s-up": lambda _: self.preview.go_to(self.preview.match - 1) if self.preview else None,
            "pageup": lambda _: self.preview.scroll(-self.app.output.get_size().rows // 3) if self.preview else None,
            "pagedown": lambda _: self.preview.scroll(self.app.output.get_size().rows // 3) if self.preview else None,
            "tab": lambda _: self.box.start_completion(select_first=True),
            "c-f": lambda _: self.toggle_facets(),
            "c-o": lambda _: self.open(),
            "enter": lambda _: self.accept(),
            "escape": lambda _: self.app.exit() if self.facet_row is None else self.toggle_facets(),
        }
        keys = KeyBindings()
        for names, action in actions.items():
            for name in names.split():
                in_menu = name in ("up", "down", "c-p", "c-n", "tab", "enter", "escape")
                keys.add(name, filter=~has_completions if in_menu else True, eager=True)(action)
        keys.add("escape", filter=has_completions, eager=True)(lambda _: self.box.cancel_completion())
        keys.add("enter", filter=has_completions)(lambda _: self.box.insert_text(" "))
        keys.add("c-c")(lambda _: self.app.exit())
        keys.add("<bracketed-paste>")(lambda event: self.box.insert_text(" ".join(event.data.split())))
        return keys
