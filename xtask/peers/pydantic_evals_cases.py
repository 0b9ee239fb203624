"""Times pydantic-evals on so many cases as each line of stdin asks for, on a mock model."""

import sys
import time

from pydantic_ai import Agent
from pydantic_ai.messages import ModelMessage, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import AgentInfo, FunctionModel
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Contains


async def reply(messages: list[ModelMessage], _info: AgentInfo) -> ModelResponse:
    if len(messages) == 1:
        return ModelResponse(parts=[ToolCallPart("stock", {"product": "kettle"})])
    return ModelResponse(parts=[TextPart("There are 14.")])


async def stock(product: str) -> int:
    """How many units of a product are in stock."""
    return 14


agent = Agent(FunctionModel(reply), tools=[stock])


async def task(question: str) -> str:
    return str((await agent.run(question)).output)


for line in sys.stdin:
    start = time.perf_counter()
    cases = [Case(name=str(number), inputs="Any kettles?") for number in range(int(line))]
    dataset = Dataset(name="stock", cases=cases, evaluators=[Contains("14")])
    report = dataset.evaluate_sync(task, max_concurrency=8, progress=False)
    assert len(report.cases) == len(cases) and report.averages().assertions == 1
    print(time.perf_counter() - start, flush=True)
