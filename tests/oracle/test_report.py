"""The report's content, on results that need no build."""

import base64
import io
import json
import pickle
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from flakemill import BPETokenizer, FlakemillError, SimpleTokenizer, TokenArray, TokenWriter, write_records
from flakemill.cli.report import graph, page, terminal
from flakemill.cli.report.charts import charts
from flakemill.host.builds.result_lookup import Located
from flakemill.host.inspection import lengths, samples
from flakemill.host.inspection.facts import gather
from flakemill.results.contents import RowSource
from support.results import gather_result, make_result

BYTES = BPETokenizer()


def report(folder, files=None, count=3, **fields):
    return gather(Located(make_result(folder, files, **fields)), count) | {"path": "here"}


def stretches(facts):
    return {bar.label: [round(100 * at) for at in bar[3:]] for bar in charts(facts)["Rows"]}


@pytest.mark.parametrize("drawn", ["é", "e\u0301", "字", "👩🏽\u200d🔬", "🇫🇷", "क्षि", "لا"])
def test_what_is_drawn_as_one_keeps_one_colour(drawn):
    found = samples.pieces(BYTES.encode(f"a{drawn}{drawn}"), BYTES)
    assert [piece["text"] for piece in found] == ["a", drawn, drawn]


@given(st.lists(st.integers(0, 259), max_size=12))
def test_pieces_add_up_to_the_decoded_text(ids):
    found = samples.pieces(ids, BYTES)
    assert "".join(piece["text"] for piece in found) == BYTES.decode(ids)
    assert [id_ for piece in found for id_ in piece["ids"]] == ids


@given(st.lists(st.integers(0, 40) | st.integers(0, 5000), min_size=1, max_size=30))
def test_every_length_is_in_its_bar(sizes):
    measured = lengths.Lengths()
    measured.add(RowSource("", "document", {"text": TokenArray.from_lists([0] * size for size in sizes)}))
    (histogram,) = measured.histograms(1)
    counts = [sum(item["from"] <= size <= item["to"] for size in sizes) for item in histogram["bins"]]
    assert [item["count"] for item in histogram["bins"]] == counts
    assert sum(counts) == len(sizes)
    assert histogram["median"] == sorted(sizes)[(len(sizes) - 1) // 2]


def test_a_long_document_is_cut_between_characters_and_its_mask_is_shown(tmp_path):
    ids = BYTES.encode("字" * 100)
    with TokenWriter(tmp_path / "chat", BYTES) as writer:
        writer.add_ids(ids, [0] * 3 + [1] * 297)
    BYTES.save(tmp_path / "tokenizer.json")
    facts = report(tmp_path)
    (field,) = facts["samples"][0]["fields"]
    assert (field["text"], field["tokens"]) == ("字" * 53 + "…", 300)
    html = page.render(facts)
    assert (html.count('class="masked"'), "\ufffd" in html, "</span>…</dd>" in html) == (1, False, True)


def test_words_and_no_samples(tmp_path):
    tok = SimpleTokenizer()
    tok.train(["private words"])
    files = {"c.pkl": pickle.dumps({"train": tok.encode_batch(["private words"]), "tok": tok})}
    assert report(tmp_path, files)["samples"][0]["fields"][0]["text"] == "private words"
    facts = report(tmp_path, files, count=0)
    assert facts["lengths"][0]["files"] == "c.pkl['train']"
    assert "private" not in page.render(facts) + json.dumps(facts)


def test_only_the_first_records_are_measured_and_it_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(lengths, "MEASURED_RECORDS", 3)
    facts = report(tmp_path, {f"part-{n}.jsonl": '{"text": "abc"}\n' * 2 for n in range(3)})
    assert charts(facts)["Lengths"][0].figure.startswith("in the first 3 rows: median 3 characters")


def test_sources_are_named_with_their_revisions(tmp_path, capsys):
    hub = {"form": "tree", "repoType": "dataset", "repo": "a/b", "rev": "c0ffee" * 6, "hash": "sha256-x"}
    upstream = {"raw": {"source": hub, "uses": []}, "tok": {"source": None, "uses": ["raw"]}}
    facts = report(tmp_path, source=hub | {"rev": "main"}, uses=["raw", "tok"], upstream=upstream)
    terminal.print_report(facts)
    text = capsys.readouterr().out
    assert re.search(r"Source +hf://datasets/a/b\n +Revision +main\n +Source hash +sha256-x", text)
    assert re.search(f"Source of raw +hf://datasets/a/b\n +revision {hub['rev']}", text)
    nodes = graph.boxes(facts)
    assert [node.inputs for node in nodes] == [[], [0], [1], [], [1, 2, 3]]
    assert len(graph.edges(nodes)["paths"]) == 5


def test_every_string_of_a_manifest_stays_text(tmp_path, capsys):
    bad = "\"'><script>\x1b"
    facts = report(
        tmp_path,
        {f"{bad}.jsonl": json.dumps({bad: bad * 9}), f"{bad}.pkl": "x"},
        name=bad,
        commands=bad,
        uses=[bad],
        scripts={bad: bad},
        env={bad: bad},
        source={"form": "url", "url": bad, "hash": bad},
        toolchain={"name": bad, "versions": {bad: bad, "python": bad}},
        cleaning=[{"operation": bad, "in": 0, "out": 0, "dropped": {bad: 0}, "parts": {bad: 0}}],
    )
    terminal.print_report(facts)
    html = page.render(facts)
    assert "<script" not in html
    assert "\x1b" not in html + capsys.readouterr().out


@pytest.mark.parametrize(
    "field", [{"cleaning": [{}]}, {"upstream": {"a": 1}}, {"toolchain": "x"}, {"name": 1}]
)
def test_a_damaged_manifest_is_named(tmp_path, field):
    with pytest.raises(FlakemillError, match=rf"is damaged: .*`\$\.{next(iter(field))}"):
        report(tmp_path, **field)


def test_what_cannot_be_read_is_noted_without_its_path(tmp_path):
    make_result(tmp_path, {"a.pkl": b"cos\nsystem\n.", "gone.txt": ""})
    (tmp_path / "gone.txt").unlink()
    missing, refused = gather(Located(tmp_path), 3)["notes"]
    assert missing.endswith("gone.txt")
    assert refused.startswith("a.pkl holds os.system")


def test_the_funnel_runs_from_the_source_to_the_splits(tmp_path, capsys):
    def entry(operation, came, went, **more):
        return {"operation": operation, "in": came, "out": went, "dropped": {}, **more}

    upstream = {
        "a-last": {"uses": ["z-first"], "cleaning": [entry("dedup", 8, 4, dropped={"duplicate": 4})]},
        "raw": {"source": {"form": "local"}, "uses": []},
        "z-first": {"uses": ["raw"], "cleaning": [entry("keep", 10, 8, dropped={"short": 2})]},
    }
    files = {"train-0.jsonl": "{}\n{}\n", "train-1.jsonl": "{}\n", "test.jsonl": "{}\n"}
    facts = report(tmp_path, files, uses=["a-last"], upstream=upstream)
    assert [step["name"] for step in facts["funnel"]] == ["z-first", "a-last", "test"]
    assert facts["funnel"][-1]["splits"] == {"train": 3, "test": 1}
    terminal.print_report(facts)
    order = r"z-first.*short.*2 dropped \(20\.0%\).*a-last.*duplicate.*train.*3 \(75\.0%\)"
    assert re.search(order, capsys.readouterr().out.partition("\nRows\n")[2], re.DOTALL)
    assert re.search(order, page.render(facts).partition('id="rows"')[2], re.DOTALL)
    assert (stretches(facts)["dedup"], stretches(facts)["test"]) == ([0, 40, 40], [30, 10, 0])
    assert '<rect class="lost" x="40.0%" width="40.0%"' in page.render(facts)


def test_a_large_benchmark_does_not_flatten_the_funnel(tmp_path):
    cleaning = [
        {"operation": "read_records", "in": 9010, "out": 9010, "dropped": {}},
        {"operation": "decontaminate", "in": 10, "out": 8, "dropped": {"contaminated": 2}},
    ]
    facts = report(tmp_path, uses=["benchmark", "pages"], cleaning=cleaning)
    assert [stretches(facts)[entry["operation"]] for entry in cleaning] == [[0, 100, 0], [0, 80, 20]]


def test_a_long_chain_is_drawn(tmp_path):
    upstream = {f"d{n}": {"uses": [f"d{n - 1}"] if n else [], "counts": {"rows": 1}} for n in range(1500)}
    facts = report(tmp_path, uses=["d1499"], upstream=upstream)
    assert len(facts["funnel"]) == len(graph.boxes(facts)) == 1501


def test_categories_are_counted_in_full_and_labels_have_their_names(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(lengths, "MEASURED_RECORDS", 40)
    label = {"_type": "ClassLabel", "names": ["calm", "<rough>", "unused"]}
    columns = {"label": [1] * 50 + [0] * 49 + [None], "lang": ["en"] * 99 + ["secret"], "id": range(100)}
    metadata = {"huggingface": json.dumps({"info": {"features": {"label": label}}})}
    pq.write_table(pa.table(columns, metadata=metadata), tmp_path / "train.parquet")
    facts = report(tmp_path)
    assert [(it["column"], [list(each.values()) for each in it["values"]]) for it in facts["categories"]] == [
        ("label", [[0, "calm", 49], [1, "<rough>", 50], [2, "unused", 0], [None, None, 1]]),
        ("lang", [["en", None, 99], ["secret", None, 1]]),
    ]
    terminal.print_report(facts)
    assert re.search(r"<rough> \(1\) .* 50 \(50\.0%\)(?s:.*)label +<rough> \(1\)", capsys.readouterr().out)
    assert "&lt;rough&gt; (1)" in page.render(facts)
    assert "secret" not in json.dumps(report(tmp_path, count=0))


def test_categories_of_text_files_say_how_far_they_were_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(lengths, "MEASURED_RECORDS", 4)
    heading, *bars = charts(report(tmp_path, {"a.jsonl": '{"ok": true}\n{"ok": 1}\n' * 3}))["Categories"]
    assert (heading.label, heading.figure) == ("a.jsonl, ok", "in the first 4 rows")
    assert [bar.label for bar in bars] == ["1", "true"]


def test_tables_are_the_results_own_and_are_read_in_its_order(tmp_path):
    for shard, splits in {"a": ["train"], "b": ["train", "test"]}.items():
        for split in splits:
            write_records(tmp_path / f"shards/{shard}/{split}.jsonl", [{"text": f"{shard} {split}"}])
    facts = gather(Located(gather_result(tmp_path / "shards", tmp_path / "out", ["b", "a"])), 3)
    assert [it["fields"][0]["text"] for it in facts["samples"]] == ["b train", "b test"]
    assert [(it["files"], it["count"]) for it in facts["lengths"]] == [
        ("shards/b/train.jsonl and 1 more", 2),
        ("shards/b/test.jsonl", 1),
    ]


def test_the_page_has_thumbnails_of_images_alone(tmp_path):
    Image.new("RGB", (1000, 500), "teal").save(file := io.BytesIO(), "PNG")
    png = file.getvalue()
    write_records(
        tmp_path / "a.parquet", [{"image": {"bytes": png, "path": "a"}, "png": png, "cut": png[:99]}]
    )
    facts = report(tmp_path)
    assert facts["samples"][0]["fields"][0]["text"].startswith("PNG, 1,000 × 500 pixels")
    found = re.findall(r'<img src="data:image/webp;base64,([^"]+)"', page.render(facts))
    assert [Image.open(io.BytesIO(base64.b64decode(each))).size for each in found] == [(320, 160)] * 2


def test_the_commonest_removed_lines_are_shown_unless_the_data_is_kept_out(tmp_path, capsys):
    entry = {"operation": "dedup", "in": 9, "out": 9, "dropped": {}, "removed": {"lines": 1200}}
    cleaning = [entry | {"commonest": {"Log in": 7, "Accept cookies": 9}}]
    terminal.print_report(report(tmp_path, cleaning=cleaning))
    assert re.search(r'1,200 removed\n.*"Accept cookies" .*in 9 documents\n.*Log in', capsys.readouterr().out)
    assert "cookies" not in json.dumps(report(tmp_path, count=0, cleaning=cleaning))
