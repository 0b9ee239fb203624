#!/usr/bin/env python3
"""Use the tests' MCP server with the official SDK's client, over each transport and revision.

Arguments: URL TOKEN PROGRAM [ARGUMENT...]
"""

import asyncio
import logging
import os
import sys

import httpx2
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client


async def check(client: Client, version: str) -> None:
    assert client.protocol_version == version, client.protocol_version
    names = [tool.name for tool in (await client.list_tools()).tools]
    assert "late_fee" in names and names == sorted(names), names

    fee = await client.call_tool("late_fee", {"days": "6"})
    assert fee.structured_content == {"fee": 1.5} and not fee.is_error, fee
    titles = await client.call_tool("titles", {})
    assert titles.content[0].text == '["三體","Dune"]', titles
    cover = await client.call_tool("cover", {})
    assert cover.content[0].mime_type == "image/png", cover
    for name, words in [
        ("late_fee", "days"),
        ("fail", "locked"),
        ("withdraw", "approval"),
    ]:
        failed = await client.call_tool(name, {})
        assert failed.is_error and words in failed.content[0].text, failed
    try:
        await client.call_tool("nothing", {})
    except MCPError as error:
        assert error.code == -32602, error
    else:
        raise AssertionError("an unknown tool was accepted")


async def main() -> None:
    url, token, program, *args = sys.argv[1:]
    # The stdio server is a test program, whose harness prints a few lines before it serves.
    logging.getLogger("mcp.client.stdio").disabled = True
    stdio = StdioServerParameters(command=program, args=args, env=dict(os.environ))
    for mode, version in [("auto", "2026-07-28"), ("legacy", "2025-11-25")]:
        async with Client(stdio, mode=mode) as client:
            await check(client, version)
        headers = {"Authorization": f"Bearer {token}"}
        async with (
            httpx2.AsyncClient(headers=headers, trust_env=False, timeout=60) as http,
            Client(streamable_http_client(url, http_client=http), mode=mode) as client,
        ):
            await check(client, version)


if __name__ == "__main__":
    asyncio.run(main())
