"""llama.cpp as a peer: answers one JSON request a line, with its prompt cache and its grammar."""

import argparse
import ctypes
import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jinja2
import llama_cpp
import numpy as np
from llama_cpp._internals import LlamaTokenDataArray
from llama_cpp.llama_grammar import json_schema_to_gbnf

from peak import peak_mb

Json = dict[str, Any]
OPEN, CLOSE = "<tool_call>", "</tool_call>"
CONTEXT = 2048


def grammar_of(tools: list[Json]) -> str:
    """Either calls that fit the tools, or any text, as llama-server allows by default."""
    calls = [
        {
            "type": "object",
            "properties": {"name": {"const": tool["name"]}, "arguments": tool["parameters"]},
            "required": ["name", "arguments"],
        }
        for tool in (entry["function"] for entry in tools)
    ]
    rules = json_schema_to_gbnf(json.dumps({"type": "array", "items": {"anyOf": calls}}))
    return f'{rules}\nturn ::= "{OPEN}" root "{CLOSE}" | [^<] .*\n'


class Peer:
    def __init__(self, gguf: Path, threads: int) -> None:
        self.python_mb = peak_mb()
        start = time.perf_counter()
        self.llama = llama_cpp.Llama(
            str(gguf),
            n_ctx=CONTEXT,
            n_threads=threads,
            n_threads_batch=threads,
            flash_attn=True,
            verbose=False,
        )
        self.load_seconds = time.perf_counter() - start
        self.vocab = llama_cpp.llama_model_get_vocab(self.llama.model)
        self.all = LlamaTokenDataArray(n_vocab=self.llama.n_vocab())
        self.one = LlamaTokenDataArray(n_vocab=1)
        jinja = jinja2.Environment()
        jinja.filters["tojson"] = lambda value: json.dumps(value, ensure_ascii=False)
        self.template = jinja.from_string(
            Path(__file__).with_name("smollm2-tools.jinja").read_text()
        )

    def pick(self, grammar: Any) -> int:
        """Greedy. As in llama-server, the grammar sees all tokens only if it refuses the best."""
        pointer = llama_cpp.llama_get_logits_ith(self.llama.ctx, -1)
        logits = np.ctypeslib.as_array(pointer, shape=(self.llama.n_vocab(),))
        token = int(logits.argmax())
        if grammar is not None:
            self.one.candidates_data[0] = (token, 0.0, 0.0)
            llama_cpp.llama_sampler_apply(grammar, ctypes.byref(self.one.candidates))
            if np.isinf(self.one.candidates_data.logit[0]):
                self.all.copy_logits(logits)
                llama_cpp.llama_sampler_apply(grammar, ctypes.byref(self.all.candidates))
                token = int(self.all.candidates_data.logit.argmax())
            llama_cpp.llama_sampler_accept(grammar, token)
        return token

    def generate(self, prompt: list[int], tools: list[Json]) -> Iterator[int]:
        grammar = None
        if tools:
            rules = grammar_of(tools).encode()
            grammar = llama_cpp.llama_sampler_init_grammar(self.vocab, rules, b"turn")
        tokens = prompt[self.llama.n_tokens :]
        try:
            for _ in range(CONTEXT - len(prompt)):
                self.llama.eval(tokens)
                tokens = [self.pick(grammar)]
                if tokens[0] == self.llama.token_eos():
                    break
                yield tokens[0]
        finally:
            if grammar is not None:
                llama_cpp.llama_sampler_free(grammar)

    def reply(self, request: Json) -> Json:
        text = self.template.render(add_generation_prompt=True, **request)
        prompt = self.llama.tokenize(text.encode(), add_bos=False, special=True)
        cached = self.llama.longest_token_prefix(self.llama.eval_tokens, prompt[:-1])
        self.llama.n_tokens = cached
        tokens: list[int] = []
        is_cut = False
        for token in self.generate(prompt, request["tools"]):
            if not tokens:
                print(json.dumps({"first_token": True}), flush=True)
            tokens.append(token)
            is_call = self.llama.detokenize(tokens[:1]).startswith(b"<")
            is_cut = len(tokens) == request["max_tokens" if is_call else "max_text_tokens"]
            if is_cut:
                break
        text = self.llama.detokenize(tokens).decode(errors="replace")
        calls = []
        if text.startswith(OPEN) and text.endswith(CLOSE):
            calls, text = json.loads(text[len(OPEN) : -len(CLOSE)], strict=False), ""
        return {
            "text": text,
            "calls": calls,
            "is_cut": is_cut,
            "usage": {"input": len(prompt), "cached": cached, "output": len(tokens)},
            "peak_mb": peak_mb() - self.python_mb,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gguf", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    args = parser.parse_args()
    peer = Peer(args.gguf, args.threads)
    print(json.dumps({"load_seconds": peer.load_seconds}), flush=True)
    for line in sys.stdin:
        print(json.dumps(peer.reply(json.loads(line))), flush=True)


if __name__ == "__main__":
    main()
