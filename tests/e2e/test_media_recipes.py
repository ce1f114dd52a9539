"""The recipes for images and speech, opened as their users would."""

import csv
import io
import shutil

import datasets
from PIL import Image

from support.project import manifest_of

LOCKED = ("--toolchain", "locked")


def build(checkout, *names):
    checkout.flakemill("build", *names, *LOCKED)
    return [(checkout.folder / f"result-{name}").resolve() for name in names]


def test_images_are_shrunk_deduplicated_and_labelled(checkout, tmp_path):
    drawn, result = build(checkout, "images-drawn", "images")
    splits = datasets.load_dataset(str(result), cache_dir=str(tmp_path / "cache"))
    assert set(splits) == {"train", "validation"}
    rows = [row for part in splits.values() for row in part]
    assert len(rows) == len({file.read_bytes() for file in drawn.glob("*/*.jpg")}) == 54
    labels = splits["train"].features["label"]
    assert labels.names == ["ellipse", "line", "rectangle"]
    for row in rows:
        assert row["path"].startswith(labels.int2str(row["label"]))
        with Image.open(drawn / row["path"]) as original:
            original.thumbnail((224, 224))
            assert row["image"].size == original.size

    own = tmp_path / "photos"
    (own / "cat").mkdir(parents=True)
    (own / "README.md").write_text("Not a picture.")
    (own / "cat/cut.jpg").write_bytes((drawn / rows[0]["path"]).read_bytes()[:2000])
    Image.new("LA", (10, 500)).save(own / "cat/thin.png")
    assert manifest_of(checkout.build("images", *LOCKED, "--src", own))["counts"]["rows"] == 1
    shutil.move(own / "cat", own / "train/cat")
    assert (
        "does not lie in CLASS/FILE"
        in checkout.flakemill("build", "images", *LOCKED, "--src", own, ok=False).stderr
    )


def test_speech_is_resampled_and_packed_with_its_transcripts(checkout, tmp_path):
    clips, result = build(checkout, "speech-clips", "speech")
    assert isinstance(
        datasets.load_dataset(str(result), streaming=True)["train"].features["flac"], datasets.Audio
    )
    # As Audio, `datasets` reads a clip only with torchcodec.
    text = datasets.Value("string")
    features = datasets.Features(flac=datasets.Value("binary"), txt=text, __key__=text, __url__=text)
    splits = datasets.load_dataset(str(result), features=features, cache_dir=str(tmp_path / "cache"))
    assert set(splits) == {"train", "validation"}
    rows = [row for part in splits.values() for row in part]
    listed = csv.DictReader(io.StringIO((clips / "metadata.csv").read_text()))
    assert {row["__key__"]: row["txt"] for row in rows} == {
        clip["file_name"].replace(".", "_"): clip["transcription"] for clip in listed
    }
    for row in rows:
        info = int.from_bytes(row["flac"][18:26])  # of FLAC's first block
        rate, channels, samples = info >> 44, (info >> 41 & 7) + 1, info & (1 << 36) - 1
        assert (rate, channels, samples) == (16_000, 1, 16_000)
    checkout.flakemill("verify", "speech", *LOCKED)
