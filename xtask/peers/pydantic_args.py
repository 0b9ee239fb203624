"""Times pydantic from JSON text to a typed model: pydantic_args.py SKILL TEXT CALLS."""

import json
import statistics
import sys
import time
from pathlib import Path
from typing import Literal

from pydantic import VERSION, BaseModel, ConfigDict, Field

TURNS = 50


class SearchBook(BaseModel):
    model_config = ConfigDict(extra="forbid")
    topic: str
    n: int = Field(default=5, ge=0, le=2**32 - 1)
    lang: str | None = None


class Address(BaseModel):
    model_config = ConfigDict(extra="forbid")
    city: str
    zip: str


class Order(BaseModel):
    model_config = ConfigDict(extra="forbid")
    id: str
    weight_kg: float
    address: Address


class Ship(BaseModel):
    model_config = ConfigDict(extra="forbid")
    order: Order
    speed: Literal["standard", "express"] = "standard"


def peak_mb() -> float:
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def main() -> None:
    skill, text, total = sys.argv[1:]
    models: dict[str, type[BaseModel]] = {"search_book": SearchBook, "ship": Ship}
    validate = models[skill].model_validate_json
    calls = -(-int(total) // TURNS)
    samples = []
    for _ in range(TURNS):
        start = time.perf_counter_ns()
        for _ in range(calls):
            validate(text)
        samples.append((time.perf_counter_ns() - start) / calls)
    result = {"version": VERSION, "ns": statistics.median(samples), "mb": peak_mb()}
    print(json.dumps(result))


if __name__ == "__main__":
    main()
