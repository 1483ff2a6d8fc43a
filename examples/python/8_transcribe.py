"""Transcribe speech with Whisper. eSpeak NG does the speaking."""

import io
import subprocess
import wave

import cinter
import numpy as np
from transformers import WhisperFeatureExtractor

MODEL, RATE = "openai/whisper-tiny", 16_000

spoken = subprocess.check_output(
    ["espeak-ng", "--stdout", "-v", "en-us", "Good morning. How are you?"]
)
with wave.open(io.BytesIO(spoken)) as recording:
    samples = np.frombuffer(recording.readframes(recording.getnframes()), np.int16) / 2**15
    times = np.arange(0, len(samples), recording.getframerate() / RATE)
sound = np.interp(times, np.arange(len(samples)), samples)
features = WhisperFeatureExtractor.from_pretrained(MODEL)(sound, sampling_rate=RATE).input_features

# The encoder hears the recording once. The decoder's prompt then gives the language and the task.
whisper = cinter.Generator(MODEL)
whisper.encode(features)
text = whisper.generate("<|startoftranscript|><|en|><|transcribe|><|notimestamps|>")
print(text)
assert "good morning" in text.lower()
