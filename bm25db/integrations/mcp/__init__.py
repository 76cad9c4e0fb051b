"""A server of the Model Context Protocol with the tools `search`, `get` and `list_files`. It needs the extra `mcp`."""

from typing import Annotated, Any

from bm25db import Searchable, __version__
from bm25db.document.documents import to_json
from bm25db.document.passages.joining import SPLIT_KEY
from bm25db.errors import Error, needs_extra
from bm25db.integrations.hits import parent_of, with_full_paths
from bm25db.integrations.mcp import answers, descriptions
from bm25db.integrations.mcp.view import View
from bm25db.query.filters import keys_in, parse_filter

with needs_extra("mcp", "The MCP server"):
    from mcp.server.mcpserver import Context, MCPServer
    from mcp.server.mcpserver.exceptions import ToolError
    from mcp.types import CallToolResult, InputRequiredResult, ToolAnnotations
    from pydantic import Field


_MAX_ERROR = 1000  # Characters.
_PASSAGES_OF_HIT, _FOLDERS = 3, 50
_LATER_PASSAGES = {"parent": {"exists": True}, "start": {"gt": 0}, SPLIT_KEY: {"exists": False}}
_Source = Annotated[str | None, Field(description="Only the source of this name.")]
_Path = Annotated[str | None, Field(description="Only this folder or file: a full path, or one within its source.")]


class _Server(MCPServer):
    async def call_tool(
        self, name: str, arguments: dict[str, Any], context: Context[Any, Any] | None = None
    ) -> CallToolResult | InputRequiredResult:
        """The SDK would ignore a misnamed argument, such as a filter, and hide what our errors say."""
        parameters = {tool.name: tool.input_schema["properties"] for tool in await self.list_tools()}
        if name not in parameters:
            raise ToolError(f"there is no tool {name!r:.60}; use {', '.join(parameters)}")
        if unknown := arguments.keys() - parameters[name]:
            raise ToolError(f"unknown argument {min(unknown)!r:.60}; {name} takes {', '.join(parameters[name])}")
        try:
            return await super().call_tool(name, arguments, context)
        except ToolError as error:
            if isinstance(error.__cause__, Error):
                raise ToolError(answers.clipped(str(error.__cause__), _MAX_ERROR)) from None
            raise


def server(index: Searchable, **options: Any) -> MCPServer:
    """A server on an open index, whose `run()` serves standard input and output. `options` go to every search.

    `where` and `within` limit the documents of all tools. With `fields`, the client sees, filters and sorts by only
    those keys and the ones in `select`.

    Raises:
        ModelError: The options need a model or vectors that the index lacks.
    """
    view = View(index, options)
    view.search("test", limit=1)  # Wrong options stop the server now, and not each search later.

    def search(
        query: Annotated[str, Field(description="Words, perhaps with operators. An empty one lists documents.")] = "",
        where: Annotated[dict[str, Any] | None, Field(description="A filter on stored keys.")] = None,
        sort: Annotated[str | None, Field(description="A key to order by. A leading minus descends.")] = None,
        select: Annotated[list[str] | None, Field(description="Keys whose values each hit is to show.")] = None,
        limit: Annotated[int, Field(ge=0, le=answers.MAX_HITS, description="The most hits to give.")] = 10,
        offset: Annotated[int, Field(ge=0, description="How many hits to skip.")] = 0,
        source: _Source = None,
        path: _Path = None,
    ) -> str:
        order = [sort.removeprefix("-")] if sort else []
        view.check_keys(where, order)
        view.require_keys(order)
        filters = view.place(source, path) + ([with_full_paths(index, where, "path")] if where else [])
        passing = {"and": filters} if filters else None if query.strip() else {}
        page: dict[str, Any] = {"limit": limit, "offset": offset, "snippets": True, "total": True, "sort": sort or None}
        by_file = view.by_file(_PASSAGES_OF_HIT) if query.strip() else {}
        found = view.search(query, passing, **page, **by_file)
        if by_file and found.total == 1:  # There is no other file to make room for.
            found = view.search(query, passing, **page)
        answer = answers.page(found, offset, select or [])
        if not found.total:
            view.require_keys(keys_in(parse_filter(where or {})))
            if respelt := view.respelt(query, passing):
                answer["did_you_mean"] = answers.clipped(respelt, answers.MAX_VALUES)
        return to_json(answer)

    def get(
        id: Annotated[str | int | None, Field(description="A hit's `id`, or its `parent`.")] = None,
        key: Annotated[str | None, Field(description="The key to read, if not the main text.")] = None,
        offset: Annotated[int, Field(ge=0, description="How many characters to skip.")] = 0,
        length: Annotated[int, Field(ge=1, le=answers.MAX_LENGTH, description="The most characters to give.")] = 4000,
        path: Annotated[str | None, Field(description="A file's path, in place of `id`.")] = None,
        line: Annotated[int | None, Field(ge=1, description="The line to start at, in place of `offset`.")] = None,
    ) -> str:
        if line and (offset or key not in (None, "text")):
            raise ToolError("`line` counts in the file's text, so give it without `offset` and `key`")
        if (name := path if id is None else id) is None:
            raise ToolError("give an `id` or a `path`")
        id, document, pending = view.find(str(name))
        if line:
            if (parent := parent_of(id, document)) and (whole := view.get(parent)[0]):
                id, document = parent, whole
            offset = answers.line_offset(document, line)
        return to_json(answers.part(id, document, key, offset, length) | answers.behind(pending))

    def list_files(
        source: _Source = None,
        path: _Path = None,
        limit: Annotated[int, Field(ge=0, le=answers.MAX_FILES, description="The most files to give.")] = 100,
        offset: Annotated[int, Field(ge=0, description="How many files to skip.")] = 0,
    ) -> str:
        facets = {"folder": _FOLDERS} if view.shows("folder") and not offset else None
        firsts = {"and": view.place(source, path), "not": _LATER_PASSAGES}
        return to_json(answers.files(view.listed(firsts, limit=limit, offset=offset, sort="id", facets=facets), offset))

    tools = _Server("bm25db", version=__version__, log_level="WARNING", subscriptions=False)
    hints = ToolAnnotations(read_only_hint=True, idempotent_hint=True, open_world_hint=False)
    for tool, description in (
        (search, descriptions.of_search(view)),
        (get, descriptions.GET),
        (list_files, descriptions.FILES),
    ):
        tools.add_tool(tool, description=description, annotations=hints, structured_output=False)
    return tools
