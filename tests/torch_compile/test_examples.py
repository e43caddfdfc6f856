"""The examples, on pretrained models, beside eager PyTorch."""

import subprocess
from functools import partial
from pathlib import Path

import embed
import generate
import pytest
import torch
from ranks import run_job

EXAMPLES = Path(generate.__file__).parent


@pytest.fixture(autouse=True)
def no_fallback(monkeypatch):
    monkeypatch.setattr(torch, "compile", partial(torch.compile, options={"fallback": False}))


@pytest.mark.parametrize(
    "name",
    [
        "distilbert/distilgpt2",
        pytest.param("HuggingFaceTB/SmolLM2-135M-Instruct", marks=pytest.mark.slow),
    ],
)
def test_a_language_model_writes_eagers_text(name, compiles):
    prompt = "The capital of France is"
    expected = generate.generate(*generate.load(name, compile=False), prompt, 20)
    assert generate.generate(*generate.load(name), prompt, 20) == expected
    assert len(expected) > len(prompt) + 20
    assert 2 <= len(compiles) <= 3  # The tokens share an executable.


@pytest.mark.filterwarnings("ignore::hlod.RecompileWarning")
def test_sentences_of_many_lengths_get_eagers_embeddings(compiles):
    eager, fast = embed.load(compile=False), embed.load()
    words = "the quick brown fox jumps over the lazy dog while rain falls on the old town".split()  # noqa: SIM905
    batches = [[" ".join((words * 9)[:length]), "A dog barks"] for length in (4, 9, 15, 120, 9)]
    embed.embed(*fast, batches[0])
    with torch.compiler.set_stance("fail_on_recompile"):
        for batch in batches:
            torch.testing.assert_close(embed.embed(*fast, batch), embed.embed(*eager, batch))
    assert len(compiles) == 4


@pytest.mark.slow
def test_whisper_hears_what_eager_hears(tmp_path, compiles):
    import transcribe

    speech = tmp_path / "speech.wav"
    said = "Hello, this is a test of the computer."
    subprocess.run(["espeak-ng", "-v", "en-us", "-s", "140", "-w", speech, said], check=True)
    expected = transcribe.transcribe(*transcribe.load(compile=False), speech)
    assert transcribe.transcribe(*transcribe.load(), speech) == expected
    assert "this is a test" in expected.lower()
    assert 2 <= len(compiles) <= 5


@pytest.mark.slow
def test_two_ranks_fine_tune_as_eager_does_and_compile_once(sandbox):
    def train(name, *flags):
        script = Path(__file__).with_name("in_f64.py"), EXAMPLES / "fine_tune.py"
        output = run_job(sandbox, *script, "--steps=6", "--save", name, *flags)
        losses = [float(line.split()[-1]) for line in output.splitlines()]
        return losses, torch.load(sandbox.folder / name)

    expected_losses, expected = train("eager.pt", "--eager")
    losses, weights = train("hlod.pt")
    assert losses == pytest.approx(expected_losses, abs=2e-4)
    assert losses[-1] < losses[0]
    torch.testing.assert_close(weights, expected, rtol=1e-6, atol=1e-6)
    counters = sandbox.json("hloc", "status")["counters"]
    assert counters["compiles"] == len(sandbox.json("hlocache", "ls")) >= 2
