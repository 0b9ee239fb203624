"""The peers of cantus's embedder and vector search. Each task prints one JSON value.

vectors MODEL FILE    sentence-transformers' vector for each text in a JSON list
logits MODEL FILE     a cross-encoder's logit for each pair in a JSON list
prompted MODEL FILE   saves the model with the settings in a JSON object, and gives its vectors
add_head MODEL FILE   saves the model as a cross-encoder with a random head, in the folder named
speed MODEL FILE      texts a second, for sentence-transformers and onnxruntime
search VECTORS QUERIES    NumPy's exact top ten, for files of 384-wide f32 vectors
"""

import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from peak import peak_mb


def seconds(work: Callable[..., object], *args: object) -> float:
    start = time.perf_counter()
    work(*args)
    return time.perf_counter() - start


def load(path: str) -> Any:
    return json.loads(Path(path).read_text(encoding="utf-8"))


def sentence_model(name: str) -> Any:
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(name, device="cpu")


def vectors(model: str, path: str) -> object:
    return sentence_model(model).encode(load(path)).astype(float).round(5).tolist()


def logits(model: str, path: str) -> object:
    import torch
    from sentence_transformers import CrossEncoder

    encoder = CrossEncoder(model, device="cpu", activation_fn=torch.nn.Identity())
    return [[float(x)] for x in encoder.predict(load(path))]


def prompted(model: str, path: str) -> object:
    from sentence_transformers import SentenceTransformer, models

    wanted = load(path)
    encoder = models.Transformer(model)
    encoder.tokenizer.model_max_length = wanted["model_max_length"]
    width = encoder.auto_model.config.hidden_size
    pooling = models.Pooling(width, wanted["pooling"], include_prompt=wanted["include_prompt"])
    made = SentenceTransformer(modules=[encoder, pooling], prompts={"query": wanted["prompt"]})
    made.save(wanted["folder"])
    found = sentence_model(wanted["folder"]).encode(wanted["texts"], prompt_name="query")
    return found.astype(float).round(5).tolist()


def add_head(model: str, path: str) -> object:
    import transformers

    transformers.set_seed(1)
    # Large weights, so that the logits differ by more than any tolerance.
    transformers.AutoModelForSequenceClassification.from_pretrained(
        model, num_labels=1, initializer_range=0.3
    ).save_pretrained(load(path))
    transformers.AutoTokenizer.from_pretrained(model).save_pretrained(load(path))
    return []


def speed(name: str, path: str) -> object:
    import onnxruntime
    from huggingface_hub import hf_hub_download

    texts, model = load(path), sentence_model(name)
    export = hf_hub_download("Xenova/" + name.split("/")[1], "onnx/model.onnx")
    session = onnxruntime.InferenceSession(export)

    def onnx(texts: list[str]) -> None:
        # Batched as sentence-transformers does it: by length, 32 at a time.
        texts = sorted(texts, key=len)
        for start in range(0, len(texts), 32):
            batch = model.tokenizer(
                texts[start : start + 32],
                padding=True,
                truncation=True,
                return_tensors="np",
                return_token_type_ids=True,
            )
            states = session.run(None, dict(batch))[0]
            mask = batch["attention_mask"][:, :, None].astype(np.float32)
            np.divide((states * mask).sum(1), mask.sum(1))

    return {
        peer: len(texts) / statistics.median(seconds(encode, texts) for _ in range(3))
        for peer, encode in [("sentence-transformers", model.encode), ("onnxruntime", onnx)]
    }


def search(vectors_path: str, queries_path: str) -> object:
    matrix = np.fromfile(vectors_path, np.float32).reshape(-1, 384)
    queries = np.fromfile(queries_path, np.float32).reshape(-1, 384)

    def top_ten(query: Any) -> Any:
        scores = matrix @ query
        best = np.argpartition(scores, -10)[-10:]
        return best[np.argsort(-scores[best])]

    return {
        "top": [top_ten(query).tolist() for query in queries],
        "ms": 1000 * statistics.median(seconds(top_ten, query) for query in queries),
        "peak_mb": peak_mb(),
    }


if __name__ == "__main__":
    tasks: dict[str, Callable[[str, str], object]] = {
        "vectors": vectors,
        "logits": logits,
        "prompted": prompted,
        "add_head": add_head,
        "speed": speed,
        "search": search,
    }
    print(json.dumps(tasks[sys.argv[1]](sys.argv[2], sys.argv[3])))
