"""List the fields of our requests that no accepted request in some recorded traffic has.

The first argument is the file of requests that the test `requests_fit_the_official_sdks_types`
writes. The others are folders of cassettes, such as checkouts of pydantic-ai and rig.
"""

import json
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml  # type: ignore[import-untyped, unused-ignore]

ROUTES = {
    "/chat/completions": "chat",
    "/responses": "responses",
    "/messages": "anthropic",
    "enerateContent": "gemini",
}
# What these hold is the user's own, and no part of the format.
FREE_FORM = {
    "args",
    "input_schema",
    "parameters",
    "parametersJsonSchema",
    "response",
    "responseJsonSchema",
    "schema",
}


def fields(value: Any, path: str = "") -> Iterator[str]:
    """Each field's path, with the role or the type of each object on the way."""
    if isinstance(value, list):
        for item in value:
            yield from fields(item, path)
    elif isinstance(value, dict):
        kind = value.get("role") or value.get("type")
        path += f"[{kind}]" if isinstance(kind, str) else ""
        for name, inner in value.items():
            first, *rest = name.split("_")
            # Gemini takes both spellings.
            yield f"{path}.{first}{''.join(rest)}".lower()
            if name not in FREE_FORM and (name, kind) != ("input", "tool_use"):
                yield from fields(inner, f"{path}.{first}{''.join(rest)}")


def accepted(cassette: Path) -> Iterator[tuple[str, Any]]:
    """The API and the body of each request that got a 200."""
    for document in yaml.load_all(cassette.read_bytes(), yaml.CBaseLoader):
        if not isinstance(document, dict):
            continue
        for exchange in document.get("interactions", [document]):
            request = exchange.get("request") or exchange.get("when") or {}
            status = (exchange.get("response") or exchange.get("then") or {}).get("status")
            address = request.get("uri") or request.get("path") or ""
            api = next((api for route, api in ROUTES.items() if route in address), None)
            if api and "200" in (status.values() if isinstance(status, dict) else [status]):
                body = request.get("parsed_body") or request.get("body")
                if isinstance(body, str) and body.startswith("{"):
                    body = json.loads(body, strict=False)
                yield api, body


def main() -> None:
    known: dict[str, set[str]] = defaultdict(set)
    count = 0
    for folder in sys.argv[2:]:
        for cassette in Path(folder).glob("**/cassettes/**/*.yaml"):
            for api, body in accepted(cassette):
                known[api].update(fields(body))
                count += 1
    ours: dict[tuple[str, str], str] = {}
    for request in json.loads(Path(sys.argv[1]).read_bytes()):
        api = request["api"] if request["api"] in ROUTES.values() else "chat"
        for field in fields(request["body"]):
            ours.setdefault((api, field), request["case"])
    unseen = sorted(key for key in ours if key[1] not in known[key[0]])
    for api, field in unseen:
        print(f"{api}: {field}, as in: {ours[api, field]}")
    print(f"{len(ours) - len(unseen)} of our {len(ours)} fields are in {count} accepted requests")


if __name__ == "__main__":
    main()
