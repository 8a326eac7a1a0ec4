"""Synthesise the demo's speech from demo_text.txt with three public-domain Piper voices.

    pip install piper-tts huggingface_hub soundfile soxr
    python scripts/make_demo_speech.py

Piper draws its own noise, so each run gives slightly different audio.
"""

from pathlib import Path

import numpy as np
import soundfile
import soxr
from huggingface_hub import hf_hub_download
from piper import PiperVoice

VOICES = ["en_US-ljspeech-medium", "en_US-john-medium", "en_GB-cori-high"]
RATE = 16_000
HERE = Path(__file__).parent
OUT = HERE.parent / "src" / "earspan" / "demo" / "synthetic-speech"


def load_voice(name):
    path = f"en/{name.replace('-', '/')}/{name}.onnx"
    files = [hf_hub_download("rhasspy/piper-voices", path + suffix) for suffix in ("", ".json")]
    return PiperVoice.load(*files)


def main():
    OUT.mkdir(parents=True, exist_ok=True)
    paragraphs = (HERE / "demo_text.txt").read_text(encoding="utf-8").splitlines()
    voices = [load_voice(name) for name in VOICES]
    for index, text in enumerate(paragraphs):
        voice = voices[index % len(voices)]
        speech = np.concatenate([chunk.audio_float_array for chunk in voice.synthesize(text)])
        speech = 0.7 * soxr.resample(speech, voice.config.sample_rate, RATE)
        file = OUT / f"synthetic-{index + 1:02}.opus"
        soundfile.write(file, speech, RATE, format="OGG", subtype="OPUS", compression_level=0.85)


if __name__ == "__main__":
    main()
