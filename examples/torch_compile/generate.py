"""Continues a text with a language model.

python generate.py "The capital of France is"

A static KV cache has one size from the first token to the last. So all the tokens share one
executable, which updates the cache in place.
"""

import argparse
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer


def load(name: str, compile: bool = True) -> tuple[Any, Any]:
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    if compile:
        model.forward = torch.compile(model.forward, backend="hlod")
    return model, AutoTokenizer.from_pretrained(name)


def generate(model: Any, tokenizer: Any, prompt: str, tokens: int) -> str:
    inputs = tokenizer(prompt, return_tensors="pt")
    output = model.generate(
        **inputs,
        max_new_tokens=tokens,
        do_sample=False,
        cache_implementation="static",
        pad_token_id=tokenizer.eos_token_id,
    )
    return str(tokenizer.decode(output[0], skip_special_tokens=True))


def main() -> None:
    parser = argparse.ArgumentParser(description="Continues a text with a language model.")
    parser.add_argument("prompt")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--tokens", type=int, default=40)
    args = parser.parse_args()
    print(generate(*load(args.model), args.prompt, args.tokens))


if __name__ == "__main__":
    main()
