#!/usr/bin/env python3
"""A server written with the official MCP SDK: over stdio, or with --http on a port it prints."""

import socket
import sys
from dataclasses import dataclass

import uvicorn
from mcp.server import MCPServer
from mcp.server.mcpserver import Image
from mcp.server.mcpserver.exceptions import ToolError


@dataclass
class Book:
    title: str
    year: int | None = None


def add(a: int, b: int = 1) -> int:
    """Add two numbers."""
    return a + b


def shelve(book: Book) -> Book:
    """Shelve a book."""
    return book


def titles() -> list[str]:
    """List the titles."""
    return ["三體", "Dune"]


def cover() -> Image:
    """Show a cover."""
    return Image(data=bytes(3), format="png")


def fail() -> str:
    """Fail."""
    raise ToolError("the shelf is locked")


def main() -> None:
    server = MCPServer("library", log_level="CRITICAL")
    for tool in (add, shelve, titles, cover, fail):
        server.add_tool(tool)
    if "--http" not in sys.argv:
        server.run()
        return
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", flush=True)
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error")).run([listener])


if __name__ == "__main__":
    main()
