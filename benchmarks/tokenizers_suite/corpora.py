"""The texts to measure on, each prepared once as a pickled list of strings."""

import json
import lzma
import pickle
import random
import string
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from benchmarks._peers import made_once
from benchmarks._process import BenchmarkError
from flakemill._files import sha256_of

MAIN = ["English", "multilingual", "source code", "SNLI"]
# One text in this many is a corpus's "part". Stand-in tokenizers are trained on the "rest".
PART = {"English": 6, "multilingual": 2}


@dataclass(frozen=True)
class Corpus:
    path: Path
    megabytes: float


class Corpora:
    """By name: one of `MAIN`, "English sample", "sentences", "random N", "repeated N", or a file's path.

    "English" and "multilingual" may be followed by "part" or "rest".
    """

    def __init__(self, data: Path, cache: Path) -> None:
        self.data, self.cache = data, cache

    def __getitem__(self, name: str) -> Corpus:
        def prepare(folder: Path) -> None:
            texts = self._read(name)
            (folder / "texts.pkl").write_bytes(pickle.dumps(texts))
            (folder / "size").write_text(str(sum(len(text.encode()) for text in texts)))

        inputs = [Path(__file__), *self._files(name)]
        key = repr([name, *map(sha256_of, inputs)]).encode()
        folder = made_once(self.cache, "corpus", key, prepare)
        return Corpus(folder / "texts.pkl", int((folder / "size").read_text()) / 1e6)

    def _files(self, name: str) -> list[Path]:
        match name.split():
            case ["random" | "repeated", _]:
                return []
            case ["source", "code"]:
                root = Path(sysconfig.get_path("stdlib"))
                skipped = {"site-packages", "dist-packages", "test", "tests", "idle_test"}
                return sorted(
                    path for path in root.rglob("*.py") if not skipped & {*path.relative_to(root).parts}
                )
            case ["SNLI" | "sentences"]:
                splits = ["train", "validation", "test"]
                files = [self.data / f"snli/plain_text/{split}-00000-of-00001.parquet" for split in splits]
            case ["English" | "multilingual" as language] | [
                "English" | "multilingual" as language,
                "sample" | "part" | "rest",
            ]:
                files = [self.data / f"text/{language.lower()}.jsonl.xz"]
            case _:
                files = [Path(name)]
        for path in files:
            if not path.is_file():
                raise BenchmarkError(
                    f"{path} is missing; name the corpora's folder with --data, or use --corpus"
                )
        return files

    def _read(self, name: str) -> list[str]:
        files = self._files(name)
        match name.split():
            case ["random", size]:
                return ["".join(random.Random(0).choices(string.ascii_lowercase, k=int(size)))]
            case ["repeated", size]:
                return ["a" * int(size)]
            case ["source", "code"]:
                return [path.read_bytes().decode(errors="replace") for path in files]
            case ["SNLI"]:
                import pyarrow.parquet

                tables = [pyarrow.parquet.read_table(path).to_pydict() for path in files]
                return [text for table in tables for text in table["premise"] + table["hypothesis"]]
            case ["sentences"]:
                return list(dict.fromkeys(self._read("SNLI")))
            case ["English", "sample"]:
                return self._read("English")[:400]
            case ["English" | "multilingual" as language, "part" | "rest" as which]:
                texts = enumerate(self._read(language))
                return [text for index, text in texts if (index % PART[language] == 0) == (which == "part")]
        with lzma.open(files[0]) if files[0].suffix == ".xz" else files[0].open("rb") as lines:
            try:
                return [json.loads(line)["text"] for line in lines if line.strip()]
            except (ValueError, KeyError, TypeError, lzma.LZMAError) as error:
                raise BenchmarkError(
                    f'{files[0]} should hold one {{"text": ...}} a line: {error!r}'
                ) from error
