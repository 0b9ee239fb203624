"""Prints what transformers renders for each template file and each case, or null if it refuses."""

import json
import sys
from pathlib import Path
from typing import Any

from jinja2 import TemplateError
from transformers.utils.chat_template_utils import render_jinja_template


def render(
    template: str, messages: list[Any], tools: list[Any], thinks: bool
) -> str | None:
    try:
        texts, _ = render_jinja_template(
            [messages],
            tools=tools or None,
            chat_template=template,
            add_generation_prompt=True,
            enable_thinking=thinks,
            thinking=thinks,
            bos_token="<s>",
            eos_token="</s>",
        )
    except (TemplateError, TypeError):
        return None
    return str(texts[0])


def main() -> None:
    cases = json.loads(sys.argv[1])
    templates = [Path(path).read_text(encoding="utf-8") for path in sys.argv[2:]]
    print(
        json.dumps(
            [[render(template, *case) for case in cases] for template in templates]
        )
    )


if __name__ == "__main__":
    main()
