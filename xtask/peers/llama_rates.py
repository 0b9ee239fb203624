"""llama.cpp's rates of prefill and decode: answers one JSON request a line.

A request may have a `text`, which is read as a new sequence. Then `tokens` tokens are decoded,
for that sequence or else for all the earlier ones in one batch.
"""

import json
import sys
import time

import llama_cpp
import numpy as np
from llama_cpp.llama_chat_format import Jinja2ChatFormatter


class Peer:
    def __init__(self, gguf: str, threads: int, sequences: int, context: int) -> None:
        self.llama = llama_cpp.Llama(gguf, n_ctx=256, verbose=False)
        params = llama_cpp.llama_context_default_params()
        params.n_ctx, params.n_seq_max = sequences * context, sequences
        params.n_threads = params.n_threads_batch = threads
        self.context = llama_cpp.llama_init_from_model(self.llama.model, params)
        self.batch_size = params.n_batch
        self.batch = llama_cpp.llama_batch_init(params.n_batch, 0, 1)
        self.template = Jinja2ChatFormatter(self.llama.metadata["tokenizer.chat_template"], "", "")
        # For each sequence, the length of its prompt and the first token of its reply.
        self.starts: list[tuple[int, int]] = []

    def run(self, rows: list[tuple[int, int, int]], wanted: int) -> list[int]:
        """Runs (sequence, position, token) rows, and picks a token after the last `wanted`."""
        batch, first = self.batch, len(rows) - wanted
        batch.n_tokens = len(rows)
        for at, (sequence, position, token) in enumerate(rows):
            batch.token[at], batch.pos[at], batch.logits[at] = token, position, at >= first
            batch.n_seq_id[at], batch.seq_id[at][0] = 1, sequence
        if llama_cpp.llama_decode(self.context, batch):
            raise SystemExit("llama.cpp could not decode")
        logits = (
            llama_cpp.llama_get_logits_ith(self.context, at) for at in range(first, len(rows))
        )
        return [int(np.ctypeslib.as_array(it, (self.llama.n_vocab(),)).argmax()) for it in logits]

    def prefill(self, text: str) -> float:
        start = time.perf_counter()
        prompt = self.template(messages=[{"role": "user", "content": text}], enable_thinking=False)
        tokens = self.llama.tokenize(prompt.prompt.encode(), add_bos=False, special=True)
        rows = [(len(self.starts), position, token) for position, token in enumerate(tokens)]
        for at in range(0, len(rows), self.batch_size):
            [first] = self.run(rows[at : at + self.batch_size], 1)
        self.starts.append((len(tokens), first))
        return len(tokens) / (time.perf_counter() - start)

    def decode(self, sequences: range, tokens: int) -> float:
        rows = [(sequence, *self.starts[sequence]) for sequence in sequences]
        memory = llama_cpp.llama_get_memory(self.context)
        for sequence, length, _ in rows:
            llama_cpp.llama_memory_seq_rm(memory, sequence, length, -1)
        start = time.perf_counter()
        for _ in range(tokens):
            picked = self.run(rows, len(rows))
            rows = [(row[0], row[1] + 1, token) for row, token in zip(rows, picked, strict=True)]
        return len(rows) * tokens / (time.perf_counter() - start)


def main() -> None:
    peer = Peer(sys.argv[1], *map(int, sys.argv[2:]))
    for request in map(json.loads, sys.stdin):
        rates, first = [], 0
        if "text" in request:
            rates, first = [peer.prefill(request["text"])], len(peer.starts) - 1
        rates.append(peer.decode(range(first, len(peer.starts)), request["tokens"]))
        print(json.dumps(rates), flush=True)


if __name__ == "__main__":
    main()
