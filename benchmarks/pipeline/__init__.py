"""JSON Lines to token files through `nix build`, against datatrove and `datasets.map`."""

import argparse
import hashlib
import json
import lzma
import os
import secrets
import shutil
import statistics
import sys
import tempfile
from collections.abc import Iterable, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks._peers import add_common_options, peer_python
from benchmarks._process import ROOT, BenchmarkError, Run, run_pinned
from flakemill.fetch.src_blocks import nix_string
from flakemill.host import nix

HERE = Path(__file__).parent
FILES = 4
PEERS = {
    "datatrove": ["datatrove==0.10.1", "tokenizers==0.23.3", "orjson==3.13.0"],
    "datasets": ["datasets==5.2.0", "tokenizers==1.0.0"],
}
TARGETS = {"datatrove": 10, "datasets": 2}
FLAKE = """{
  inputs.flakemill.url = "git+file://%s";
  outputs = { flakemill, ... }: flakemill.lib.mkFlake {
    toolchain = "locked";
    datasets.tokens = {
      src = /. + %s;
      prepare = {
        shards = "files";
        directoryPath = ./script;
        commands = "python ours.py";
        drop = [ "tokens.*" ];
      };
    };
  };
}
"""


class Round(NamedTuple):
    evaluation: Run
    build: Run
    peer: Run | None

    @property
    def seconds(self) -> float:
        return self.evaluation.seconds + self.build.seconds


def write_corpus(lines: list[bytes], folder: Path, megabytes: int) -> None:
    """Writes the corpus, repeated, as files that no store or cache has seen."""
    folder.mkdir(parents=True)
    endless = cycle(lines)
    for number in range(FILES):
        with (folder / f"{number}.jsonl").open("wb") as file:
            file.write(json.dumps({"text": secrets.token_hex(8)}).encode() + b"\n")
            while file.tell() < megabytes * 1e6 / FILES:
                file.write(next(endless))


def build(project: Path, data: Path, tokenizer: Path) -> tuple[Run, Run]:
    """Nix evaluates the flake, which copies the files into its store, and then builds."""
    (project / "script").mkdir(parents=True)
    shutil.copy(HERE / "ours.py", project / "script")
    shutil.copy(tokenizer, project / "script/tokenizer.json")
    (project / "flake.nix").write_text(FLAKE % (ROOT, nix_string(str(data))))
    flags = ["--option", "substitute", "false", "--option", "sandbox", "true", "--max-jobs", "2"]
    evaluation = run_pinned(
        nix.command("nix", "eval", "--impure", "--raw", ".#datasets.tokens.drvPath"), cwd=project
    )
    target = evaluation.stdout + ("^out" if nix.version() >= (2, 15) else "")
    return evaluation, run_pinned(nix.command("nix", "build", "--json", "--no-link", *flags, target))


def digest_of(files: Iterable[Path]) -> bytes:
    """Of their bytes end to end. All sides write flat uint16 ids."""
    digest = hashlib.sha256()
    for file in files:
        digest.update(file.read_bytes())
    return digest.digest()


def remove_from_store(built: dict[str, Any]) -> None:
    """A round's source and result, which would otherwise stay until the next garbage collection."""
    inputs = nix.run("nix-store", "--query", "--requisites", built["drvPath"]).split()
    sources = [path for path in inputs if path.endswith(".jsonl")]
    paths = nix.run("nix-store", "--query", "--referrers-closure", *sources).split()
    paths += nix.run("nix-store", "--query", "--requisites", built["outputs"]["out"]).split()
    nix.run("nix-store", "--delete", *paths)


def one_round(lines: list[bytes], megabytes: int, tokenizer: Path, peer: str, python: Path | None) -> Round:
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        write_corpus(lines, work / "data", megabytes)
        os.sync()  # before each side, so that neither pays for writing out another's files
        evaluation, ours = build(work / "project", work / "data", tokenizer)
        (built,) = ours.json()
        ids = digest_of(sorted(Path(built["outputs"]["out"]).glob("shards/*/tokens.bin")))
        remove_from_store(built)
        if python is None:
            return Round(evaluation, ours, None)
        os.sync()
        command = [python, "-I", HERE / f"with_{peer}.py", work / "data", tokenizer]
        theirs = run_pinned(command, cwd=work, env={"HF_HOME": str(work / "hf")})
        if digest_of(sorted((work / "out").glob("*.ds"))) != ids:
            raise BenchmarkError(f"{peer} gave other ids")
    return Round(evaluation, ours, theirs)


def spread(values: Iterable[float]) -> str:
    ordered = sorted(values)
    return f"{statistics.median(ordered):.1f} ({ordered[0]:.1f} to {ordered[-1]:.1f})"


def report(rounds: Sequence[Round], megabytes: int, peer: str) -> None:
    print(f"{megabytes} MB: the median of {len(rounds)} rounds, and the range")
    print(f"  flakemill, seconds       {spread(one.seconds for one in rounds)}")
    print(f"    copying into the store {spread(one.evaluation.seconds for one in rounds)}")
    print(f"    MB for a shard         {spread(one.build.peak_mb for one in rounds)}", flush=True)
    if pairs := [(one, one.peer) for one in rounds if one.peer]:
        print(f"  {peer + ', seconds':24} {spread(theirs.seconds for _, theirs in pairs)}; equal ids")
        print(f"    MB                     {spread(theirs.peak_mb for _, theirs in pairs)}")
        ratios = spread(theirs.seconds / one.seconds for one, theirs in pairs)
        print(f"  times as fast            {ratios}; target {TARGETS[peer]}")
        ratios = spread(theirs.seconds / one.build.seconds for one, theirs in pairs)
        print(f"    without that copying   {ratios}", flush=True)


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="./mill bench pipeline", description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--against", nargs="*", choices=PEERS, default=list(PEERS))
    add_common_options(parser)
    options = parser.parse_args(arguments)
    corpus = options.data / "text/english.jsonl.xz"
    if not corpus.exists():
        raise BenchmarkError(f"{corpus} is missing; give --data")

    from huggingface_hub import hf_hub_download

    tokenizer = Path(hf_hub_download("openai-community/gpt2", "tokenizer.json"))
    pythons = {name: peer_python(f"pipeline-{name}", PEERS[name], options.peers) for name in options.against}
    run_pinned([sys.executable, "-m", "flakemill", "build", "sample", "--toolchain", "locked", "--no-link"])
    lines = lzma.decompress(corpus.read_bytes()).splitlines(keepends=True)

    # datatrove is slow enough to be timed on a tenth.
    for megabytes, peer in ((options.megabytes // 10, "datatrove"), (options.megabytes, "datasets")):
        rounds = [
            one_round(lines, megabytes, tokenizer, peer, pythons.get(peer)) for _ in range(options.rounds)
        ]
        report(rounds, megabytes, peer)
    return 0
