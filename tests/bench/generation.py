"""Times text generation with SmolLM2-135M, a token at a time, beside the memory's bandwidth.

Each token reads every weight once, so the bandwidth bounds the rate. `share` is the part of that
bound which the model reaches under torch.compile. `in hlod` leaves out the time in Python, most of
which goes to Dynamo's guards. llama.cpp runs the same weights, if llama-bench is on the PATH. It
needs the environment .venv-torch-newest.
"""

import json
import shutil
import subprocess
import tempfile
import timeit
from pathlib import Path
from unittest import mock

import gguf
import torch
import transformers
from fresh import fresh_hlod
from torchao.quantization import Int8WeightOnlyConfig, quantize_

MODEL, TOKENS = "HuggingFaceTB/SmolLM2-135M-Instruct", 64
KINDS = {
    "f32": (torch.float32, 4, gguf.GGMLQuantizationType.F32),
    "bf16": (torch.bfloat16, 2, gguf.GGMLQuantizationType.BF16),
    "int8": (torch.float32, 1, gguf.GGMLQuantizationType.Q8_0),
}


def bandwidth():
    array = torch.ones(2**27)
    return array.nbytes / min(timeit.repeat(array.sum, number=1, repeat=10))


def hlod_rates(model, hlod):
    """Gives the tokens a second, and what they would be if Python took no time."""
    run_at, inside = hlod.Executable._run_at, []

    def timed(*arguments):
        inside.append(timeit.timeit(lambda: run_at(*arguments), number=1))

    cache = transformers.StaticCache(model.config, max_cache_len=TOKENS)

    def step(token):
        return model(token, past_key_values=cache).logits.argmax(-1)

    def generate(step):
        cache.reset()
        token = torch.tensor([[1]])
        for _ in range(TOKENS):
            token = step(token)

    step(torch.tensor([[1]]))  # This allocates the cache.
    torch.compiler.reset()
    fast = torch.compile(
        step, backend=hlod.torch.backend, options={"freeze": True, "fallback": False}
    )
    with mock.patch.object(hlod.Executable, "_run_at", timed):
        whole = min(timeit.repeat(lambda: generate(fast), number=1, repeat=4))
    own = min(sum(inside[first : first + TOKENS]) for first in range(0, len(inside), TOKENS))
    return TOKENS / whole, TOKENS / own


def write_gguf(model, kind, path):
    """The file serves only for timing, so it has no vocabulary, and rows keep their order."""
    config, writer = model.config, gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in model.named_parameters():
        own = kind if weight.dim() == 2 else gguf.GGMLQuantizationType.F32
        data = gguf.quantize(weight.float().numpy(), own)
        writer.add_tensor(names.get_name(name, [".weight"]), data, raw_dtype=own)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def llama_rate(model, kind):
    if not shutil.which("llama-bench"):
        return float("nan")
    with tempfile.TemporaryDirectory() as folder:
        write_gguf(model, kind, path := Path(folder, "model.gguf"))
        flags = f"-p 0 -n {TOKENS} -r 3 -t {torch.get_num_threads()} -o json".split()
        done = subprocess.run(["llama-bench", "-m", path, *flags], capture_output=True, check=True)
    return max(json.loads(done.stdout)[0]["samples_ts"])


@torch.no_grad()
def main():
    print("weights  tokens a second: llama.cpp    hlod  ratio   bandwidth, GB/s  share  in hlod")
    with fresh_hlod() as hlod:
        for name, (dtype, size, kind) in KINDS.items():
            model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=dtype)
            weight_bytes = model.num_parameters() * size
            theirs = llama_rate(model, kind)
            if name == "int8":
                quantize_(model, Int8WeightOnlyConfig())
            (ours, alone), limit = hlod_rates(model, hlod), bandwidth()
            print(
                f"{name:26}{theirs:9.1f}{ours:8.1f}{ours / theirs:7.2f}"
                f"{limit / 1e9:18.1f}{ours * weight_bytes / limit:7.2f}"
                f"{alone * weight_bytes / limit:9.2f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
