"""Times torch.compile with hlod and with Inductor. A ratio above 1 means that hlod wins.

Each side has a new process and empty caches. `first` runs from the call of torch.compile to the
first result, and `warm` is the best later call. The weights are random. For inference, both
compilers may take them as fixed. It needs the environment .venv-torch-newest.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
import timeit

import timm
import torch
import transformers
from fresh import fresh_environment


def image_model(name, batch):
    return timm.create_model(name), torch.randn(batch, 3, 160, 160)


def text_model(kind, shape, **settings):
    config = transformers.AutoConfig.for_model(kind, use_cache=False, **settings)
    return transformers.AutoModel.from_config(config), torch.randint(1000, shape)


SMALL = {"hidden_size": 384, "num_attention_heads": 6, "num_hidden_layers": 6}
INFERENCE = {
    "resnet34": lambda: image_model("resnet34", 1),
    "efficientnet_b0": lambda: image_model("efficientnet_b0", 1),
    "distilbert": lambda: text_model("distilbert", (2, 96)),
    "llama": lambda: text_model("llama", (1, 256), intermediate_size=1024, **SMALL),
}
TRAINING = {
    "resnet18_training": lambda: image_model("resnet18", 4),
    "gpt2_training": lambda: text_model("gpt2", (2, 128), vocab_size=8000, **SMALL),
}


def measure(name, backend):
    trains = name in TRAINING
    torch.manual_seed(0)
    torch.set_grad_enabled(trains)
    model, inputs = (INFERENCE | TRAINING)[name]()
    model.train(trains)
    options = {"freeze": not trains, "fallback": False} if backend == "hlod" else None

    def step():
        result = compiled(inputs)
        if trains:
            model.zero_grad()
            getattr(result, "last_hidden_state", result).square().mean().backward()

    start = time.perf_counter()
    compiled = torch.compile(model, backend=backend, options=options)
    step()
    return time.perf_counter() - start, min(timeit.repeat(step, number=1, repeat=10))


def in_new_process(name, backend):
    with tempfile.TemporaryDirectory() as folder:
        inductor = {
            "TORCHINDUCTOR_CACHE_DIR": folder,
            "TORCHINDUCTOR_FREEZING": "1" if name in INFERENCE else "0",
        }
        with fresh_environment(**inductor) as env:
            command = [sys.executable, __file__, "--measure", name, backend]
            output = subprocess.run(command, env=env, stdout=subprocess.PIPE, check=True).stdout
    return json.loads(output.splitlines()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX")
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        print(json.dumps(measure(*options.measure)))
        return
    print(f"{'':20}first, s: Inductor  hlod  ratio   warm, ms: Inductor    hlod  ratio")
    ratios = []
    for name in filter(re.compile(options.only).search, INFERENCE | TRAINING):
        (their_first, their_warm), (first, warm) = (
            in_new_process(name, backend) for backend in ("inductor", "hlod")
        )
        ratios.append((their_first / first, their_warm / warm))
        print(
            f"{name:30}{their_first:8.1f}{first:6.1f}{ratios[-1][0]:7.2f}"
            f"{their_warm * 1e3:21.1f}{warm * 1e3:8.1f}{ratios[-1][1]:7.2f}",
            flush=True,
        )
    first, warm = map(statistics.geometric_mean, zip(*ratios, strict=True))
    print(f"{'geometric mean':44}{first:7.2f}{warm:36.2f}")


if __name__ == "__main__":
    main()
