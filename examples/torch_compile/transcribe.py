"""Writes down the speech in a sound file, with Whisper.

python transcribe.py speech.wav
"""

import argparse
from pathlib import Path
from typing import Any

import soundfile
import torch
from scipy.signal import resample_poly
from transformers import WhisperForConditionalGeneration, WhisperProcessor

MODEL = "openai/whisper-tiny"


def load(name: str = MODEL, compile: bool = True) -> tuple[Any, Any]:
    model = WhisperForConditionalGeneration.from_pretrained(name)
    if compile:
        # `generate` calls the encoder once by itself, and then the whole model for each token.
        for module in model.get_encoder(), model:
            module.forward = torch.compile(module.forward, backend="hlod")
    return model, WhisperProcessor.from_pretrained(name)


def transcribe(model: Any, processor: Any, path: Path, language: str = "en") -> str:
    channels, rate = soundfile.read(path, dtype="float32", always_2d=True)
    wanted = processor.feature_extractor.sampling_rate
    samples = resample_poly(channels.mean(1), wanted, rate)
    # Whisper hears 30 seconds at once, and uses timestamps to go on from there.
    is_long = len(samples) > processor.feature_extractor.n_samples
    inputs = processor(
        samples,
        sampling_rate=wanted,
        truncation=not is_long,
        return_attention_mask=True,
        return_tensors="pt",
    )
    output = model.generate(
        **inputs, language=language, return_timestamps=is_long, cache_implementation="static"
    )
    return str(processor.decode(output[0], skip_special_tokens=True)).strip()


def main() -> None:
    parser = argparse.ArgumentParser(description="Writes down the speech in a sound file.")
    parser.add_argument("file", type=Path)
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--language", default="en")
    args = parser.parse_args()
    print(transcribe(*load(args.model), args.file, args.language))


if __name__ == "__main__":
    main()
