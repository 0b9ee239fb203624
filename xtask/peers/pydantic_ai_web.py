"""pydantic-ai's adapter for the AI SDK on uvicorn. It takes a port, and the words in a reply."""

import sys
from collections.abc import AsyncIterator

import uvicorn
from pydantic_ai import Agent
from pydantic_ai.messages import ModelMessage
from pydantic_ai.models.function import AgentInfo, FunctionModel
from pydantic_ai.ui.vercel_ai import VercelAIAdapter
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route


async def words(_messages: list[ModelMessage], _info: AgentInfo) -> AsyncIterator[str]:
    for _ in range(int(sys.argv[2])):
        yield "word "


agent = Agent(FunctionModel(stream_function=words))


async def chat(request: Request) -> Response:
    return await VercelAIAdapter.dispatch_request(request, agent=agent)


app = Starlette(routes=[Route("/api/chat", chat, methods=["POST"])])
uvicorn.run(app, port=int(sys.argv[1]), log_level="warning")
