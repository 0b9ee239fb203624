#!/usr/bin/env python3
"""Check request bodies against the request types of the providers' official SDKs.

The one argument is a JSON file: a list of {"case", "api", "body"}.
"""

import collections.abc
import functools
import json
import sys
import types
import typing
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pydantic
import typing_extensions
from anthropic.types.message_create_params import MessageCreateParams
from google.genai import types as genai
from openai.types.chat.completion_create_params import CompletionCreateParams
from openai.types.responses.response_create_params import ResponseCreateParams

# The SDK has a type for each field of generateContent, and none for the whole.
GeminiRequest = pydantic.create_model(
    "GeminiRequest",
    __config__=pydantic.ConfigDict(extra="forbid"),
    contents=list[genai.Content],
    systemInstruction=(genai.Content, None),
    tools=(list[genai.Tool], None),
    toolConfig=(genai.ToolConfig, None),
    generationConfig=(genai.GenerationConfig, None),
)

TYPED_DICTS: dict[str, Any] = {
    "anthropic": MessageCreateParams,
    "azure": CompletionCreateParams,
    "chat": CompletionCreateParams,
    "ollama": CompletionCreateParams,
    "responses": ResponseCreateParams,
}


@functools.cache
def fields_of(typed_dict: Any) -> dict[str, Any]:
    return typing_extensions.get_type_hints(typed_dict, include_extras=True)


def faults(value: Any, hint: Any, path: str) -> Iterator[str]:
    """Walk the hints by hand: pydantic checks an Iterable lazily, which defeats unions."""
    origin, args = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Required, typing.NotRequired, typing.Annotated):
        yield from faults(value, args[0], path)
    elif origin in (typing.Union, types.UnionType):
        yield from min((list(faults(value, arm, path)) for arm in args), key=len)
    elif origin is typing.Literal:
        if value not in args:
            yield f"{path}: {value!r} is not one of {args}"
    elif typing_extensions.is_typeddict(hint) and isinstance(value, dict):
        fields = fields_of(hint)
        for name in value.keys() - fields.keys():
            yield f"{path}.{name}: {hint.__name__} has no such field"
        for name, field in fields.items():
            if name in value:
                yield from faults(value[name], field, f"{path}.{name}")
            elif typing.get_origin(field) is typing.Required:
                yield f"{path}.{name}: missing from {hint.__name__}"
    elif origin is dict and isinstance(value, dict):
        for name, item in value.items():
            yield from faults(item, args[1], f"{path}.{name}")
    elif origin in (
        list,
        collections.abc.Iterable,
        collections.abc.Sequence,
    ) and isinstance(value, list):
        for index, item in enumerate(value):
            yield from faults(item, args[0], f"{path}[{index}]")
    elif hint is not object and type(value) is not hint and (hint, type(value)) != (float, int):
        yield f"{path}: {value!r} is not {hint}"


def check(api: str, body: Any) -> list[str]:
    if api != "gemini":
        return list(faults(body, TYPED_DICTS[api], "body"))
    try:
        GeminiRequest.model_validate_json(json.dumps(body))
    except pydantic.ValidationError as error:
        return [str(error)]
    return []


def spoil(api: str, body: Any) -> Any:
    """The body with a field that no SDK knows, inside its first message."""
    key = {"gemini": "contents", "responses": "input"}.get(api, "messages")
    return {**body, key: [{**body[key][0], "unheard_of": 1}]}


def main() -> None:
    requests = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    found = []
    for request in requests:
        api, body = request["api"], request["body"]
        found += [f"{api}, {request['case']}: {fault}" for fault in check(api, body)]
        if not check(api, spoil(api, body)):
            found.append(f"{api}, {request['case']}: the check passed a spoiled body")
    if found or not requests:
        sys.exit("\n".join(found) or "there were no requests")
    print(f"{len(requests)} requests fit the SDKs' types")


if __name__ == "__main__":
    main()
