"""Makes $COUNT clips of tones that stand for spoken digits, so that `speech` needs no download."""

import csv
import os
import wave
from pathlib import Path
from random import Random

import numpy as np

DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]

Path("clips").mkdir()
with Path("metadata.csv").open("w", newline="") as file:
    table = csv.writer(file)
    table.writerow(["file_name", "transcription"])
    for number in range(int(os.environ["COUNT"])):
        digits, rate = Random(number).choices(range(10), k=5), (22_050, 44_100, 48_000)[number % 3]
        seconds = np.arange(rate // 5) / rate
        # Sawtooth waves, since a sine's last bit may depend on the processor.
        samples = np.concatenate([seconds * (200 + 50 * digit) % 1 - 0.5 for digit in digits])
        with wave.open(f"clips/{number:06}.wav", "wb") as clip:
            clip.setparams((1, 2, rate, 0, "NONE", ""))
            clip.writeframes((samples * 20_000).astype("<i2").tobytes())
        table.writerow([f"clips/{number:06}.wav", " ".join(DIGITS[digit] for digit in digits)])
