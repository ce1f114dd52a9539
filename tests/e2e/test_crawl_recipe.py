"""The `crawl` recipe, from WARC files to token files."""

import json
import re

import pytest

from flakemill import TokenArray, Tokenizer, read_records
from support.project import CHECKOUT

LOCKED = ("--toolchain", "locked")


def test_each_stage_drops_its_pages_and_the_ids_reach_the_tokens(checkout):
    done = checkout.flakemill("build", "crawl", "smollm2-tokenizer", *LOCKED, ok=None)
    if "cannot reach" in done.stderr:
        pytest.skip("needs SmolLM2's tokenizer from the Hub")
    assert done.returncode == 0, done.stderr

    names = {it["id"]: it["url"].split("/")[-1] for it in read_records(CHECKOUT / "datasets/crawl/data")}
    tok, found = Tokenizer(checkout.folder / "result-smollm2-tokenizer"), {}
    for index in sorted((checkout.folder / "result-crawl").glob("shards/*/tokens.idx")):
        tokens = TokenArray.open(index)
        found |= {
            names[id]: tok.decode(row[:-1]) for id, row in zip(tokens.document_ids, tokens, strict=True)
        }

    # The pages have these texts, between a menu and a line that all of them share.
    texts = {it["id"]: it["text"] for it in read_records(CHECKOUT / "datasets/web/data")}
    texts["bread"] = texts["bread-print"]
    kept = ["weirs", "bread", "bees", "tides", "chains", "compost", "bells"]
    assert found == {name: texts[name] for name in kept}
    assert list(found) != kept

    dropped = json.loads(checkout.flakemill("dropped", "crawl", "--json", *LOCKED).stdout)
    assert [(it["step"], it["reason"], it["count"]) for it in dropped["counts"]] == [
        ("crawl-text", "not HTML", 1),
        ("crawl-text", "status 404", 1),
        ("crawl-text", "blocked domain", 1),
        ("crawl-text", "no text", 1),
        ("crawl-text", "other language", 2),
        ("crawl-text", "max_curly_brackets", 1),
        ("crawl-text", "max_repeated_paragraphs", 1),
        ("crawl-text", "min_words", 1),
        ("crawl-unique", "near duplicate", 2),
        ("crawl-best", "not in the top by score", 2),
        ("crawl-clean", "contaminated", 1),
    ]
    late = [names[it["record"]["id"]] for it in dropped["records"] if it["step"] != "crawl-text"]
    assert late == ["weirs-mirror", "bread-print", "sale", "loans", "maps"]

    # In the funnel, each stage takes in what the one before let out, whatever lists it reads beside them.
    checkout.flakemill("show", "crawl", "--html", "crawl.html", *LOCKED)
    page = (checkout.folder / "crawl.html").read_text()
    came, went = zip(*re.findall(r"(\d+) in, (\d+) out", page), strict=True)
    assert (*came, "7") == ("21", *went)
    assert all(word in page for word in ("near_dedup", "line_dedup", "top by score", "crawl-shuffled"))
