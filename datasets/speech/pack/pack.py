"""Resamples the clips that metadata.csv lists, and packs them with their transcripts as WebDataset."""

import os
import subprocess
from pathlib import Path

from flakemill import keep, read_records, split, transform, write_records

source = Path(os.environ["dataset"])


def resample(clip):
    # Without -R, sox dithers with other random numbers every time. -G keeps loud clips from clipping.
    mono = ["-r", os.environ["RATE"], "-c", "1", "-b", "16"]
    subprocess.run(["sox", "-R", "-G", source / clip["file_name"], *mono, "clip.flac"], check=True)
    return {"flac": Path("clip.flac").read_bytes()}


def sample(clip):
    key = clip["file_name"].replace(".", "_")  # in WebDataset, a dot ends the key
    return {"__key__": key, "flac": clip["flac"], "txt": clip["transcription"]}


clips = keep(read_records(source / "metadata.csv"), lambda clip: clip["transcription"], "no transcript")
# By the text, so that no sentence is in both splits. If you know the speakers, split by those.
named = split(transform(clips, resample), {"train": 0.9, "validation": 0.1}, "transcription", seed=0)
write_records("{split}-{part}.tar", ((name, sample(clip)) for name, clip in named))
