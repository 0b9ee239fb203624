"""Prints the microseconds that a pydantic-ai step takes, over RUNS runs of STEPS steps."""

import asyncio
import sys
import time

from pydantic_ai import Agent
from pydantic_ai.messages import ModelMessage, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import AgentInfo, FunctionModel
from pydantic_ai.usage import RequestUsage


async def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


async def measure(runs: int, steps: int) -> float:
    async def count(messages: list[ModelMessage], _: AgentInfo) -> ModelResponse:
        step = (len(messages) + 1) // 2
        call = ToolCallPart("add", f'{{"a":{step},"b":1}}', f"call_{step}")
        # Given a usage, the mock does not spend time on estimating one.
        usage = RequestUsage(input_tokens=1, output_tokens=1)
        return ModelResponse([call if step < steps else TextPart("done")], usage=usage)

    agent = Agent(FunctionModel(count), tools=[add])
    await agent.run("Warm up")
    started = time.perf_counter()
    for _ in range(runs):
        assert (await agent.run("Count")).output == "done"
    return (time.perf_counter() - started) * 1e6 / (runs * steps)


if __name__ == "__main__":
    print(asyncio.run(measure(int(sys.argv[1]), int(sys.argv[2]))))
