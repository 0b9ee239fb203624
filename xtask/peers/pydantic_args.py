"""Times pydantic from JSON text to a typed model. Each line of input is [skill, text, calls]."""

import json
import sys
import time
from typing import Literal

from pydantic import VERSION, BaseModel, ConfigDict, Field

from peak import peak_mb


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


def main() -> None:
    models: dict[str, type[BaseModel]] = {"search_book": SearchBook, "ship": Ship}
    for line in sys.stdin:
        skill, text, calls = json.loads(line)
        validate = models[skill].model_validate_json
        start = time.perf_counter_ns()
        for _ in range(calls):
            validate(text)
        ns = (time.perf_counter_ns() - start) / calls
        print(json.dumps({"version": VERSION, "ns": ns, "mb": peak_mb()}), flush=True)


if __name__ == "__main__":
    main()
