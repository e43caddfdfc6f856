"""Ranks sentences by how near their meaning is to the first one's.

python embed.py "A dog barks" "The puppy is loud" "Interest rates fell again this year"

The model is traced once, with symbolic sizes, and hlod compiles it for each length that arrives.
"""

import argparse
from collections.abc import Sequence
from typing import Any

import torch
from transformers import AutoModel, AutoTokenizer

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def load(name: str = MODEL, compile: bool = True) -> tuple[Any, Any]:
    model = AutoModel.from_pretrained(name)
    if compile:
        model = torch.compile(model, backend="hlod", dynamic=True)
    return model, AutoTokenizer.from_pretrained(name)


def embed(model: Any, tokenizer: Any, sentences: Sequence[str]) -> torch.Tensor:
    """Gives a unit vector for each sentence: the mean of its tokens' states."""
    inputs = tokenizer(list(sentences), padding=True, truncation=True, return_tensors="pt")
    with torch.no_grad():
        states = model(**inputs).last_hidden_state
    return torch.nn.functional.normalize((states * inputs.attention_mask[..., None]).sum(1))


def main() -> None:
    parser = argparse.ArgumentParser(description="Ranks sentences by their nearness to a query.")
    parser.add_argument("query")
    parser.add_argument("sentences", nargs="+")
    parser.add_argument("--model", default=MODEL)
    args = parser.parse_args()
    model, tokenizer = load(args.model)
    query, *others = (embed(model, tokenizer, [text])[0] for text in [args.query, *args.sentences])
    scores = [float(query @ other) for other in others]
    for score, sentence in sorted(zip(scores, args.sentences, strict=True), reverse=True):
        print(f"{score:5.2f}  {sentence}")


if __name__ == "__main__":
    main()
