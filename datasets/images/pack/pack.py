"""Shrinks the pictures in a folder for each class, drops copies, and writes splits that `datasets` opens."""

import io
import os
from pathlib import Path

from datasets import ClassLabel, Features, Image, Value
from PIL import Image as Picture
from PIL import ImageOps

from flakemill import dedup, keep, read_records, split, transform, write_records

SIZE = int(os.environ["SIZE"])
source = Path(os.environ["dataset"])


def class_of(path):
    folders = Path(path).parts[:-1]
    if len(folders) != 1:
        # Taking train/cat/1.jpg and test/cat/2.jpg for cats would mix the splits that they name.
        raise SystemExit(f"{path} does not lie in CLASS/FILE. Give the folder that holds the classes.")
    return folders[0]


def shrink(file):
    try:
        picture = ImageOps.exif_transpose(Picture.open(io.BytesIO(file["bytes"]))).convert("RGB")
    except OSError:
        return {"bytes": None}
    picture.thumbnail((SIZE, SIZE))
    picture.save(small := io.BytesIO(), "JPEG", quality=90)
    return {"bytes": small.getvalue(), "label": class_of(file["path"])}


classes = sorted(folder.name for folder in source.iterdir() if folder.is_dir() and folder.name[0] != ".")
files = transform(read_records(source, format="files"), shrink)
files = dedup(keep(files, lambda file: file["bytes"], "not a readable picture"), "bytes")
named = split(files, {"train": 0.9, "validation": 0.1}, "bytes", seed=0)
write_records(
    "{split}-{part}.parquet",
    ((name, {"image": file["bytes"], "label": file["label"], "path": file["path"]}) for name, file in named),
    schema=Features(image=Image(), label=ClassLabel(names=classes), path=Value("string")),
)
