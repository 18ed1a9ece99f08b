"""Synthetic speech for benchmarks and tests, as 16 kHz mono WAV files that are kept between runs.

It needs `espeak-ng` and `sox` on the PATH, and the packages `piper-tts`, `huggingface_hub` and `numpy`.
"""

import functools
import hashlib
import os
import subprocess
import tempfile
import wave
from pathlib import Path

import numpy as np
from environment import CACHE
from huggingface_hub import hf_hub_download
from piper import PiperVoice

UTTERANCES = CACHE / "utterances"
RATE = 16_000
PIPER_VOICES = ["en_US-ljspeech-medium", "en_US-john-medium", "en_GB-cori-high"]
ESPEAK_VOICES = ["en-us", "en-gb+f3"]
VOICES = PIPER_VOICES + ESPEAK_VOICES


def speak(text: str, voice: str) -> Path:
    """Piper varies from run to run, so only the cache makes its speech repeatable."""
    path = UTTERANCES / f"{voice}-{hashlib.sha256(text.encode()).hexdigest()[:16]}.wav"
    if not path.exists():
        with tempfile.NamedTemporaryFile(suffix=".wav") as raw:
            if voice in PIPER_VOICES:
                with wave.open(raw.name, "wb") as sink:
                    _piper(voice).synthesize_wav(text, sink)
            else:
                subprocess.run(["espeak-ng", "-v", voice, "-s", "155", "-w", raw.name, "--", text], check=True)
            # A recording begins a little before the speech, and ends a little after it.
            convert = ["sox", "-R", "-v", "0.7", raw.name, "-r", str(RATE), "-t", "s16", "-", "pad", "0.2", "0.3"]
            pcm = subprocess.run(convert, check=True, stdout=subprocess.PIPE).stdout
        write(path, np.frombuffer(pcm, np.int16) / 32768)
    return path


def with_noise(wav: Path, snr_db: float) -> Path:
    """The same with pink noise, `snr_db` below its mean power."""
    speech = samples(wav)
    digest = hashlib.sha256(speech.tobytes()).hexdigest()[:16]
    path = UTTERANCES / f"noisy-{digest}-{snr_db:g}dB.wav"
    if not path.exists():
        spectrum = np.fft.rfft(np.random.default_rng(int(digest, 16)).standard_normal(len(speech)))
        hertz = np.fft.rfftfreq(len(speech), 1 / RATE)
        noise = np.fft.irfft(spectrum / np.sqrt(np.maximum(hertz, 50)), len(speech))
        write(path, speech + noise * np.sqrt(np.mean(speech**2) / np.mean(noise**2) / 10 ** (snr_db / 10)))
    return path


def samples(wav: Path) -> np.ndarray:
    with wave.open(str(wav)) as source:
        return np.frombuffer(source.readframes(source.getnframes()), np.int16).astype(np.float32) / 32768


def write(path: Path, sound: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(f".{os.getpid()}")
    with wave.open(str(partial), "wb") as sink:
        sink.setparams((1, 2, RATE, 0, "NONE", ""))
        sink.writeframes((np.clip(sound, -1, 1) * 32767).astype(np.int16).tobytes())
    partial.replace(path)


@functools.cache
def _piper(voice: str) -> PiperVoice:
    locale, speaker, quality = voice.split("-")
    stem = f"en/{locale}/{speaker}/{quality}/{voice}.onnx"
    model, config = (hf_hub_download("rhasspy/piper-voices", name) for name in (stem, f"{stem}.json"))
    return PiperVoice.load(model, config)
