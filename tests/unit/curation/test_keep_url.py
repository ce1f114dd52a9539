"""`keep_url`."""

import gzip

import pyarrow as pa
import pytest

from flakemill import FlakemillError, keep_url, read_records
from flakemill.curation import name_set

BLOCKED = [
    "spam.example",
    "Bücher.example.",
    "*.ads.example",
    "xn--fa-hia.example",
    "192.0.2.7",
    "[2001:db8::1]",
]
BLOCKED += ["http://www.mill.example/Shop/é?id=1", "https://whole.example/"]


def reason(url, blocked=BLOCKED, **options):
    stream = keep_url([{"url": url}], blocked, **options)
    return None if list(stream) else next(iter(stream.counts["dropped"]))


@pytest.mark.parametrize(
    "url",
    [
        *["https://spam.example", "spam.example/a", "spam.example:80", "//a.b.SPAM.example.:8080/?a"],
        *["http://ann:pass@spam.example/", "http://spam.example\\@mill.example", "http://spam.example#a"],
        *[
            "http://sp%61m.example",
            " <http://spam.example> ",
            "http://ｓｐａｍ。example",
            "ftp://ads.example",
        ],
        *["http://xn--bcher-kva.example", "http://BU\u0308CHER.example", "http://faß.example"],
        *["http://192.0.2.7:81/", "http://[2001:DB8::1]:81/", "http://whole.example/a"],
    ],
)
def test_a_domain_is_found_however_it_is_written(url):
    assert reason(url) == "blocked domain"


@pytest.mark.parametrize(
    "url",
    [
        *["http://notspam.example", "http://spam.example.org", "http://spam.example@mill.example", "example"],
        *[
            "http://mill.example/spam.example",
            "http://mill.example?u=http://spam.example",
            "http://fass.example",
        ],
        *[
            "http://mill.example/Shop/é",
            "http://mill.example/shop/é?id=1",
            "",
            "http://[",
            "http://\ufffd.org",
        ],
    ],
)
def test_other_urls_stay(url):
    assert reason(url) is None


def test_a_listed_url_is_one_page():
    assert reason("https://MILL.example:443/Shop/%C3%A9/?id=1#top") == "blocked url"


def test_words_are_whole():
    words = ["Casino", "free money"]
    for url in "http://best-casino.example", "http://a.example/FREE%20money_now":
        assert reason(url, [], words=words) == "blocked word"
    for url in "http://casinos.example", "http://free.example/money":
        assert reason(url, [], words=words) is None


def test_a_list_comes_as_people_keep_it(tmp_path):
    names = [f"site{n}.example" for n in range(3000)]
    (tmp_path / "plain.txt").write_text("\n".join(names))
    (tmp_path / "windows").write_text("# Listed\r\n\r\n" + " \r\n".join(names).upper(), "utf-16")
    hosts = "127.0.0.1 localhost\n" + "".join(f"0.0.0.0\t{name}  # why\n" for name in names)
    (tmp_path / "hosts.gz").write_bytes(gzip.compress(hosts.encode()))
    records = [{"link": f"http://site{n}.example"} for n in (0, 1500, 2999, 3000)]
    files = [tmp_path / "plain.txt", str(tmp_path / "windows"), [tmp_path / "hosts.gz"]]
    for blocked in *files, set(names), iter(names), pa.array(names), read_records(tmp_path / "plain.txt"):
        assert list(keep_url(records, blocked, "link")) == records[3:]


def test_equal_hashes_decide_nothing(monkeypatch):
    monkeypatch.setattr(name_set, "hash", len, raising=False)
    names = name_set.NameSet([[f"a{n}" for n in range(300)], [], ["b"]])
    assert names.among(["a0", "a299", "a300", "a", "b", ""]) == {"a0", "a299", "b"}


@pytest.mark.parametrize(
    ("blocked", "message"),
    [
        (["# nothing"], "blocked= is empty"),
        ("spam.example", r"not a file. For one entry, write \['spam.example'\]"),
        (["a.example", "b.example,adult"], "Item 2 of blocked=: 'b.example,adult' is neither"),
        ([None], "Item 1 of blocked= is None"),
        (None, "must be a list"),
    ],
)
def test_a_bad_list_is_refused(blocked, message):
    with pytest.raises(FlakemillError, match=message):
        keep_url([], blocked)
