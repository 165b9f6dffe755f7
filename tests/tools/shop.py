"""A real MCP server for the tests: over stdio, or over HTTP on the port that is its argument."""

import asyncio
import os
import sys

from mcp.server.mcpserver import Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("shop")


@server.tool()
def price(item: str, count: int = 1) -> str:
    """What an item costs."""
    if item != "tea":
        raise ToolError(f"we have no {item}")
    return f"{3 * count} pounds"


@server.tool(name="shop.photo")
def photo() -> list:
    return ["The shop:", Image(data=b"picture", format="png")]


@server.tool()
def variable(name: str) -> str:
    return os.environ.get(name, "unset")


@server.tool()
def process() -> int:
    return os.getpid()


@server.tool()
async def dawdle() -> None:
    await asyncio.sleep(600)


@server.tool()
def crash() -> None:
    os._exit(1)


if __name__ == "__main__":
    print("the shop is open", file=sys.stderr)
    if sys.argv[1:]:
        server.run("streamable-http", port=int(sys.argv[1]))
    else:
        server.run()
