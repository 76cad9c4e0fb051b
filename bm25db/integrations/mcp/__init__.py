"""A server of the Model Context Protocol with two tools, `search` and `get`. It needs the extra `mcp`."""

from typing import Annotated, Any

from bm25db import Searchable, __version__
from bm25db.document.documents import to_json
from bm25db.errors import Error, needs_extra
from bm25db.integrations.hits import with_full_paths
from bm25db.integrations.mcp import answers, descriptions
from bm25db.integrations.mcp.view import View

with needs_extra("mcp", "The MCP server"):
    from mcp.server.mcpserver import Context, MCPServer
    from mcp.server.mcpserver.exceptions import ToolError
    from mcp.types import CallToolResult, InputRequiredResult, ToolAnnotations
    from pydantic import Field


_MAX_ERROR = 1000  # Characters.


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

    `where` and `within` limit the documents of both tools. With `fields`, the client sees, filters and sorts by only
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
    ) -> str:
        view.check_keys(where, [sort.removeprefix("-")] if sort else [])
        if sort and not view.listed({sort.removeprefix("-"): {"exists": True}}, limit=0).total:
            raise ToolError(f"no document has a key {sort.removeprefix('-')!r:.60} to sort by")
        page: dict[str, Any] = {"limit": limit, "offset": offset, "snippets": True, "total": True}
        where = with_full_paths(index, where, "path") if where else None if query.strip() else {}
        found = view.search(query, where, sort=sort or None, **page)
        return to_json(answers.page(found, offset, select or []))

    def get(
        id: Annotated[str | int, Field(description="A hit's `id`, or its `parent`.")],
        key: Annotated[str | None, Field(description="The key to read, if not the main text.")] = None,
        offset: Annotated[int, Field(ge=0, description="How many characters to skip.")] = 0,
        length: Annotated[int, Field(ge=1, le=answers.MAX_LENGTH, description="The most characters to give.")] = 4000,
    ) -> str:
        document, pending = view.get(id)
        if document is None:
            raise ToolError(f"there is no document {id!r:.200}; use an `id` or `parent` that search gave")
        return to_json(answers.part(str(id), document, key, offset, length) | answers.behind(pending))

    tools = _Server("bm25db", version=__version__, log_level="WARNING", subscriptions=False)
    hints = ToolAnnotations(read_only_hint=True, idempotent_hint=True, open_world_hint=False)
    for tool, description in (search, descriptions.of_search(view)), (get, descriptions.GET):
        tools.add_tool(tool, description=description, annotations=hints, structured_output=False)
    return tools
