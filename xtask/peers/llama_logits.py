"""Prints llama.cpp's tokens for each text, and its logits after each of the last few."""

import json
import sys

import llama_cpp


def main() -> None:
    gguf, wanted = sys.argv[1], int(sys.argv[2])
    llama = llama_cpp.Llama(gguf, n_ctx=1024, logits_all=True, verbose=False)
    results = []
    for text in sys.argv[3:]:
        tokens = llama.tokenize(text.encode(), add_bos=False, special=True)
        llama.reset()
        llama.eval(tokens)
        logits = llama.scores[len(tokens) - wanted : len(tokens)]
        results.append([tokens, logits.tolist()])
    print(json.dumps(results))


if __name__ == "__main__":
    main()
