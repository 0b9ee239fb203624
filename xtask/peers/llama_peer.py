"""llama.cpp as a peer: answers one JSON request a line, with its prompt cache and its grammar."""

import argparse
import ctypes
import json
import re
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
CALLS = re.compile(f"{OPEN}(.*?){CLOSE}", re.DOTALL)


def grammar_of(tools: list[Json], is_hermes: bool) -> str:
    """What follows OPEN. As in llama-server, the text around the calls is free."""
    calls = [
        {
            "type": "object",
            "properties": {"name": {"const": tool["name"]}, "arguments": tool["parameters"]},
            "required": ["name", "arguments"],
        }
        for tool in (entry["function"] for entry in tools)
    ]
    schema = {"anyOf": calls} if is_hermes else {"type": "array", "items": {"anyOf": calls}}
    try:
        rules = json_schema_to_gbnf(json.dumps(schema))
    except AssertionError:
        # The converter refuses some valid schemas, such as a parameter with no type.
        rules = json_schema_to_gbnf(json.dumps({"type": schema.get("type", "object")}))
    return f'{rules}\ncalls ::= [ \\n]? root [ \\n]? "{CLOSE}"\n'


def with_calls_as_text(message: Json) -> Json:
    """For a template that leaves `tool_calls` out, as SmolLM3's does."""
    lines = [message["content"]]
    for call in message.get("tool_calls", []):
        function = {**call["function"], "arguments": json.loads(call["function"]["arguments"])}
        lines.append(f"{OPEN}\n{json.dumps(function, ensure_ascii=False)}\n{CLOSE}")
    return {**message, "content": "\n".join(lines).strip()}


class Peer:
    def __init__(self, gguf: Path, threads: int, context: int) -> None:
        self.python_mb = peak_mb()
        start = time.perf_counter()
        self.llama = llama_cpp.Llama(
            str(gguf),
            n_ctx=context,
            n_threads=threads,
            n_threads_batch=threads,
            flash_attn=True,
            verbose=False,
        )
        self.load_seconds = time.perf_counter() - start
        self.vocab = llama_cpp.llama_model_get_vocab(self.llama.model)
        self.all = LlamaTokenDataArray(n_vocab=self.llama.n_vocab())
        self.one = LlamaTokenDataArray(n_vocab=1)
        source = self.llama.metadata.get("tokenizer.chat_template", "")
        # SmolLM2's own template drops the tools.
        self.is_hermes = OPEN in source
        self.shows_calls = not self.is_hermes or "tool_calls" in source
        jinja = jinja2.Environment(trim_blocks=self.is_hermes, lstrip_blocks=self.is_hermes)
        jinja.filters["tojson"] = lambda value: json.dumps(value, ensure_ascii=False)
        jinja.globals["strftime_now"] = time.strftime
        self.template = jinja.from_string(
            re.sub(r"\{% (end)?generation %\}", "{# #}", source)
            if self.is_hermes
            else Path(__file__).with_name("smollm2-tools.jinja").read_text()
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

    def text_of(self, tokens: list[int]) -> str:
        return str(self.llama.detokenize(tokens, special=True).decode(errors="replace"))

    def generate(self, prompt: list[int], tools: list[Json]) -> Iterator[int]:
        grammar, written = None, list[int]()
        tokens = prompt[self.llama.n_tokens :]
        try:
            for _ in range(self.llama.n_ctx() - len(prompt)):
                self.llama.eval(tokens)
                tokens = [self.pick(grammar)]
                if tokens[0] == self.llama.token_eos():
                    break
                yield tokens[0]
                written += tokens
                text = self.text_of(written)
                if grammar is None and tools and text.endswith(OPEN):
                    rules = grammar_of(tools, self.is_hermes).encode()
                    grammar = llama_cpp.llama_sampler_init_grammar(self.vocab, rules, b"calls")
                elif grammar is not None and text.endswith(CLOSE):
                    llama_cpp.llama_sampler_free(grammar)
                    grammar = None
        finally:
            if grammar is not None:
                llama_cpp.llama_sampler_free(grammar)

    def reply(self, request: Json) -> Json:
        if not self.shows_calls:
            request["messages"] = [with_calls_as_text(it) for it in request["messages"]]
        text = self.template.render(add_generation_prompt=True, enable_thinking=False, **request)
        prompt = self.llama.tokenize(text.encode(), add_bos=False, special=True)
        cached = self.llama.longest_token_prefix(self.llama.eval_tokens, prompt[:-1])
        self.llama.n_tokens = cached
        tokens: list[int] = []
        is_cut = False
        for token in self.generate(prompt, request["tools"]):
            tokens.append(token)
            is_call = "<" in self.text_of(tokens)
            is_cut = len(tokens) >= request["max_tokens" if is_call else "max_text_tokens"]
            if is_cut:
                break
        text, calls = self.text_of(tokens), []
        for written in re.findall(CALLS, text):
            parsed = json.loads(written, strict=False)
            calls += parsed if isinstance(parsed, list) else [parsed]
        return {
            "text": re.sub(CALLS, "", text).strip(),
            "calls": calls,
            "is_cut": is_cut,
            "usage": {"input": len(prompt), "cached": cached, "output": len(tokens)},
            "peak_mb": peak_mb() - self.python_mb,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gguf", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--context", type=int, default=2048)
    args = parser.parse_args()
    peer = Peer(args.gguf, args.threads, args.context)
    print(json.dumps({"load_seconds": peer.load_seconds}), flush=True)
    for line in sys.stdin:
        print(json.dumps(peer.reply(json.loads(line))), flush=True)


if __name__ == "__main__":
    main()
