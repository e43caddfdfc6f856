"""Times whole PyTorch models on hlod, beside Inductor, ONNX Runtime and OpenVINO.

Each side has a new process and empty caches. `first` runs from the model to its first result, and
its ratio is to Inductor. `warm` is the best later call, and its ratio is to the best peer. Above 1,
hlod wins. `memory` is the process's peak as a share of Inductor's, which leaves out hlod's daemon
and Inductor's C++ compiler. The weights are random. For inference, every side may take them as
fixed. It needs the environment .venv-torch-newest.
"""

import argparse
import json
import math
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import timm
import torch
import transformers
from fresh import fresh_environment

PEERS = "inductor", "onnxruntime", "openvino"


class TextModel(torch.nn.Module):
    def __init__(self, kind, **settings):
        super().__init__()
        config = transformers.AutoConfig.for_model(kind, use_cache=False, **settings)
        self.inner = transformers.AutoModel.from_config(config)

    def forward(self, tokens):
        return self.inner(tokens).last_hidden_state


def image_model(name, batch):
    return timm.create_model(name), torch.randn(batch, 3, 160, 160)


def text_model(kind, shape, dtype=torch.float32, **settings):
    return TextModel(kind, **settings).to(dtype), torch.randint(1000, shape)


SMALL = {"hidden_size": 384, "num_attention_heads": 6, "num_hidden_layers": 6}
NO_DROPOUT = {"attn_pdrop": 0, "embd_pdrop": 0, "resid_pdrop": 0}
MODELS = {
    "resnet34": lambda: image_model("resnet34", 1),
    "efficientnet_b0": lambda: image_model("efficientnet_b0", 1),
    "distilbert": lambda: text_model("distilbert", (2, 96)),
    "distilbert_bf16": lambda: text_model("distilbert", (2, 96), torch.bfloat16),
    "llama_1024_tokens": lambda: text_model("llama", (1, 1024), intermediate_size=1024, **SMALL),
    "resnet18_training": lambda: image_model("resnet18", 4),
    "gpt2_training": lambda: text_model("gpt2", (2, 256), vocab_size=8000, **SMALL, **NO_DROPOUT),
}


def on_onnxruntime(model, inputs):
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = torch.get_num_threads()
    with tempfile.TemporaryDirectory() as folder:
        torch.onnx.export(model, (inputs,), path := Path(folder, "model.onnx"), input_names=["x"])
        session = onnxruntime.InferenceSession(path, settings)
    return lambda: session.run(None, {"x": inputs.numpy()})


def on_openvino(model, inputs):
    import openvino

    converted = openvino.convert_model(torch.export.export(model, (inputs,)))
    compiled = openvino.compile_model(converted, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return lambda: compiled(inputs.numpy(), share_outputs=True)


def through_compile(model, inputs, backend):
    options = {"freeze": not model.training, "fallback": False} if backend == "hlod" else None
    compiled = torch.compile(model, backend=backend, options=options)

    def step():
        model.zero_grad()
        compiled(inputs).square().mean().backward()

    return step if model.training else lambda: compiled(inputs)


def measure(name, side):
    trains = name.endswith("training")
    torch.manual_seed(0)
    torch.set_grad_enabled(trains)
    model, inputs = MODELS[name]()
    model.train(trains)
    start = time.perf_counter()
    export = {"onnxruntime": on_onnxruntime, "openvino": on_openvino}.get(side)
    call = export(model, inputs) if export else through_compile(model, inputs, side)
    call()
    first = time.perf_counter() - start
    repeats = math.ceil(1.5 / timeit.timeit(call, number=1))
    warm = min(timeit.repeat(call, number=1, repeat=max(repeats, 5)))
    return first, warm, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def in_new_process(name, side):
    # The two runtimes do not train, and do not take a model in bf16 from PyTorch.
    if side in PEERS[1:] and name.endswith(("training", "bf16")):
        return math.inf, math.inf, math.inf
    with tempfile.TemporaryDirectory() as folder:
        inductor = {
            "TORCHINDUCTOR_CACHE_DIR": folder,
            "TORCHINDUCTOR_FREEZING": "0" if name.endswith("training") else "1",
        }
        with fresh_environment(**inductor) as env:
            command = [sys.executable, __file__, "--measure", name, side]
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
    warm_titles = "".join(f"{side:>13}" for side in (*PEERS, "hlod"))
    print(f"{'first, s:':>20}  inductor  hlod  ratio   warm, ms:{warm_titles}  ratio  memory")
    ratios = []
    for name in filter(re.compile(options.only).search, MODELS):
        measured = [in_new_process(name, side) for side in (*PEERS, "hlod")]
        firsts, warms, peaks = zip(*measured, strict=True)
        ratios.append((firsts[0] / firsts[-1], min(warms[:-1]) / warms[-1], peaks[-1] / peaks[0]))
        first, warm, memory = ratios[-1]
        print(
            f"{name:20}{firsts[0]:10.1f}{firsts[-1]:6.1f}{first:7.2f}{'':12}"
            f"{''.join(f'{each * 1e3:13.1f}' for each in warms)}{warm:7.2f}{memory:8.2f}",
            flush=True,
        )
    first, warm, memory = map(statistics.geometric_mean, zip(*ratios, strict=True))
    print(f"{'geometric mean':36}{first:7.2f}{warm:71.2f}{memory:8.2f}")


if __name__ == "__main__":
    main()
