"""Prints where Mistral's library keeps a `tekken.json`, and its tokens for each text."""

import json
import sys
from importlib.resources import files

from mistral_common.tokens.tokenizers.tekken import Tekkenizer


def main() -> None:
    path = str(files("mistral_common") / "data" / "tekken_240911.json")
    tokenizer = Tekkenizer.from_file(path)
    tokens = [tokenizer.encode(text, bos=False, eos=False) for text in sys.argv[1:]]
    print(json.dumps([path, tokens, tokenizer.get_special_token("[TOOL_CALLS]")]))


if __name__ == "__main__":
    main()
