"""`show`, `diff` and `load` on results that Nix built."""

import json
import os
import shutil
import subprocess
from html.parser import HTMLParser

import pytest

import flakemill
from support.project import CHECKOUT, Project, manifest_of

ARABIC = "الطفل يقرأ كتابا جميلا في المكتبة"
HOSTILE = "</dd><script>document.title = 'ran'</script> \x1b[2J \u202e"

FLAKE = """
  datasets.raw.src = ./data;
  datasets.clean = {
    src.from = "raw";
    prepare = { directoryPath = ./clean; drop = [ "." ]; commands = "python run.py"; };
  };
  datasets.tokens = {
    src.from = "raw";
    prepare = {
      directoryPath = ./tokens; drop = [ "." ]; commands = "python run.py";
      copyDatasets = [ "clean" ]; shards = 2;
    };
  };
"""
CLEAN = """
import os, pickle
from flakemill import BPETokenizer, TensorDataset, TokenWriter, dedup, keep, read_records, write_records

records = keep(read_records(os.environ["dataset"]), lambda row: row["label"] != -1, reason="no label")
rows = list(dedup(records, key="premise"))
texts = [row["premise"] for row in rows]
tok = BPETokenizer()
tok.train(texts, vocab_size=400)
with open("corpus.pkl", "wb") as file:
    pickle.dump((TensorDataset(tok.encode_batch(texts), [row["label"] for row in rows]), tok), file)
write_records("rows.jsonl", rows)
write_records("rows.parquet", rows)
with TokenWriter("text", tok) as writer:
    writer.add(texts)
"""
TOKENS = """
import os, pickle
from flakemill import TokenWriter, load, read_records

class Note: ...

_, tok = load("inputs/clean/corpus.pkl")
with TokenWriter("train", tok) as writer:
    rows = read_records("inputs/clean/rows.jsonl", shard=(int(os.environ["shard"]), 2))
    writer.add(row["premise"] for row in rows)
for name, value in {"note.pkl": Note(), "shard.pkl": os.environ["shard"]}.items():
    with open(name, "wb") as file:
        pickle.dump(value, file)
"""


def write_data(project, third):
    own = [{"premise": text, "hypothesis": "", "label": 0} for text in (ARABIC, HOSTILE, third)]
    sample = (CHECKOUT / "datasets/sample/data/train.jsonl").read_text()
    project.write("data/train.jsonl", "".join(json.dumps(row) + "\n" for row in own) + sample)


@pytest.fixture(scope="module")
def built(tmp_path_factory, library):
    """A project with its datasets built, `old` as a link to an earlier `clean`, and the log of `tokens`."""
    folder = tmp_path_factory.mktemp("inspecting")
    project = Project(folder / "project", library)
    project.env = {"XDG_CACHE_HOME": str(folder / "cache")}
    project.declare(FLAKE)
    project.write("clean/run.py", CLEAN)
    project.write("tokens/run.py", f"{TOKENS}# {os.urandom(8).hex()}: not in the store, so that it logs\n")
    write_data(project, "A goat eats the quilt.")
    project.build("clean", "--out-link", "old")
    write_data(project, "A zebra buzzes the zither, a zebra buzzes.")
    project.log = project.flakemill("build", "tokens").stderr
    return project


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


def test_load_checks_a_shards_pickle_and_the_build_warns_of_main(built, tmp_path):
    assert "`note.pkl` refers to __main__.Note" in built.log
    assert "shard.pkl` refers" not in built.log
    result = built.folder / "result"
    shard = manifest_of(result)["shards"][1]
    assert flakemill.load(result / f"shards/{shard}/shard.pkl") == "1"
    with pytest.raises(flakemill.FlakemillError, match=r"__main__\.Note"):
        flakemill.load(result / f"shards/{shard}/note.pkl")
    copied = shutil.copytree(result, tmp_path / "copy") / f"shards/{shard}/shard.pkl"
    copied.chmod(0o644)
    copied.write_bytes(copied.read_bytes().replace(b"1", b"2"))
    with pytest.raises(flakemill.FlakemillError, match="does not match its manifest"):
        flakemill.load(copied)


def test_diff_names_the_record_in_every_format(built):
    done = built.flakemill("diff", "old", "clean", ok=False)
    assert done.returncode == 1
    sections = {part.split()[0]: part for part in done.stdout.split("\n\n")}
    places = {
        "corpus.pkl": "row 2 of [0]",
        "rows.jsonl": "record 3",
        "rows.parquet": "row 2",
        "text.bin": "document 2",
    }
    for name, place in places.items():
        record = sections[name].partition(f"\n  {place}\n")[2]
        assert "A goat eats the quilt." in record.split("\n")[0]
        assert "A zebra buzzes the zither" in record.split("\n")[1]
    assert "vocabulary of [1]: 400 tokens" in sections["corpus.pkl"]
    assert "\ntokens " in sections["files"]


def test_diff_exits_0_on_the_same_files(built, tmp_path):
    copy = shutil.copytree(built.folder / "result", tmp_path / "copy")
    found = json.loads(built.flakemill("diff", "result", copy, "--json").stdout)
    assert (found["same"], found["identical_files"]) == (True, 10)


def test_show_says_where_it_came_from_and_what_it_holds(built):
    text = built.flakemill("show", "old", "--samples", "100").stdout
    manifest = manifest_of(built.folder / "old")
    for expected in (
        "the dataset raw",
        f"numpy {manifest['toolchain']['versions']['numpy']}",
        "216 in, 213 out",
        "no label",
        "3 dropped (1.4%)",
        "BPETokenizer of 400 tokens",
        f"{manifest['files']['text.bin']['tokens']:,} tokens",
        "median",
        "█",
        ARABIC,
        "</script> \\x1b[2J \\u202e",
    ):
        assert expected in text


def test_show_follows_shards_and_finds_the_tokenizer_upstream(built):
    facts = json.loads(built.flakemill("show", "tokens", "--json").stdout)
    (lengths,) = facts["lengths"]
    assert lengths["files"] == "shards/00000/train.bin and 1 more"
    assert sum(item["count"] for item in lengths["bins"]) == facts["counts"]["rows"]
    assert facts["samples"][0]["fields"][0]["text"] == f"{ARABIC}</s>"
    assert set(facts["upstream"]) == {"raw", "clean"}


def test_a_name_that_is_only_a_source_or_is_not_built(built):
    assert "216 rows" in built.flakemill("show", "raw").stdout
    built.write("tokens/new.py", "")
    built.declare(FLAKE + 'datasets.other.prepare = { drop = [ "a" ]; commands = "date > a"; };')
    assert "the result last built" in built.flakemill("diff", "tokens", "result").stderr
    assert "Run `flakemill build other`" in built.flakemill("show", "other", ok=False).stderr
    assert "does not exist" in built.flakemill("show", "./other", ok=False).stderr
    (built.folder / "tokens/new.py").unlink()


@pytest.fixture(scope="module")
def page(built):
    built.flakemill("show", "old", "--samples", "100", "--html", "old.html")
    return built.folder / "old.html"


def test_the_page_stands_alone_and_depends_on_the_result_only(built, page, tmp_path):
    parsed = Page(page.read_text())
    assert "svg" in parsed.tags
    assert not parsed.tags & {"script", "link", "img", "iframe"}
    assert not parsed.attributes & {"src", "href"}
    for expected in (ARABIC, "</dd><script>document.title = 'ran'</script>", "no label", "raw"):
        assert expected in parsed.text
    assert not set(parsed.text) & set("\ufffd\x1b\u202e")
    copy = shutil.copytree(built.folder / "old", tmp_path / "elsewhere")
    built.flakemill(
        "show", copy, "--samples", "100", "--html", tmp_path / "b.html", env={"PYTHONHASHSEED": "7"}
    )
    assert (tmp_path / "b.html").read_bytes() == page.read_bytes()


# The page forbids scripts, so a second one puts it in frames of two widths and measures those.
MEASURE = """<iframe width=340 src=old.html></iframe><iframe width=1200 src=old.html></iframe>
<script>onload = () => document.body.textContent = JSON.stringify([frames[0], frames[1]].map(frame => {
  const page = frame.document, root = page.documentElement, text = page.querySelector("dd.text");
  const width = () => {
    const all = page.createRange();
    all.selectNodeContents(text);
    return all.getBoundingClientRect().width;
  };
  const [first, last] = [text.firstChild, text.lastChild].map(span => span.getBoundingClientRect().left);
  const seen = {
    overflow: root.scrollWidth - root.clientWidth, scripts: page.scripts.length,
    spans: text.children.length, leftward: first > last, cut: width(),
  };
  text.textContent = text.textContent;
  return { ...seen, whole: width() };
}))</script>"""
BROWSER_FLAGS = """
--headless --disable-gpu --no-first-run --disable-background-networking --disable-component-update
--disable-sync --allow-file-access-from-files --dump-dom
"""


def test_the_page_in_a_browser(page, tmp_path):
    browser = shutil.which("chromium") or pytest.skip("needs chromium on PATH")
    page.with_name("measure.html").write_text(MEASURE)
    command = [browser, *BROWSER_FLAGS.split(), f"--user-data-dir={tmp_path}"]
    command += ["--no-sandbox"] if os.geteuid() == 0 else []  # without which it does not start as root
    done = subprocess.run(
        [*command, page.with_name("measure.html").as_uri()], capture_output=True, text=True, timeout=120
    )
    narrow, wide = json.loads(Page(done.stdout).text)
    for seen in (narrow, wide):
        assert (seen["overflow"], seen["scripts"]) == (0, 0)
    assert wide["leftward"]
    assert wide["spans"] > 10
    # Letters that no longer join are wider.
    assert wide["cut"] == pytest.approx(wide["whole"], abs=1)
