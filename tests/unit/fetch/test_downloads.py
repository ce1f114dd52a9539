"""The fetcher that the host and the derivations share, against the stand-in Hub."""

import gzip
import hashlib
import logging
import os
import random
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from huggingface_hub import close_session, constants

from flakemill.builder.narhash import nar_hash, sri
from flakemill.errors import FetchError
from flakemill.fetch import pinned, transfer
from flakemill.fetch.hub import Repository
from flakemill.fetch.source_folder import file_name
from flakemill.fetch.url_file import download_url
from support.hub import Hub

LARGE = random.Random(0).randbytes(300_000)
FILES = {
    "README.md": b"model-written\n",
    "data/train.parquet": LARGE,
    "data/it's é #1?.txt": b"odd",
    "empty": b"",
}


def hash_of(content):
    return sri(hashlib.sha256(content).hexdigest())


class CountedProgress(transfer.Progress):
    def __init__(self):
        self.expected, self.arrived, self.notes = [], [], []
        self.expect, self.advance, self.note = self.expected.append, self.arrived.append, self.notes.append


@pytest.fixture
def hub(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HF_TOKEN", "")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "token"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(time, "sleep", lambda seconds: None)  # the library's own pauses
    with Hub() as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url + "/")
        hub.commit = hub.publish("o/n", FILES)
        yield hub
    close_session()


@pytest.fixture
def client():
    """It records its pauses in place of taking them."""
    client = transfer.Client(CountedProgress())
    client.pauses = []
    client.check_cancelled = lambda seconds=None: seconds is None or client.pauses.append(seconds)
    return client


@pytest.fixture
def fetch(hub, client, tmp_path):
    def fetch(name="o/n", rev="main", include=None, kind="dataset"):
        repository, out = Repository(client, kind, name, rev), tmp_path / "out"
        with pinned.on_behalf_of("datasets.demo"):
            repository.download(repository.select(include), out)
        return {p.relative_to(out).as_posix(): p.read_bytes() for p in out.rglob("*") if p.is_file()}

    return fetch


def failure(action, *arguments, **options):
    with pytest.raises(FetchError) as caught:
        action(*arguments, **options)
    return str(caught.value)


def test_files_arrive_with_nothing_added_and_the_revision_is_resolved_once(hub, fetch, client):
    assert fetch() == FILES
    assert sum("main" in request.path for request in hub.requests) == 1
    assert sum(client.progress.expected) == sum(client.progress.arrived) == sum(map(len, FILES.values()))
    assert client.pauses == []


def test_a_model_at_a_ref_with_slashes(hub, fetch):
    hub.publish("o/n", {"a": b"1"}, kind="model", ref="refs/pr/1")
    assert fetch(kind="model", rev="refs/pr/1") == {"a": b"1"}


def test_pages_are_followed_on_the_endpoint_whatever_host_their_links_name(hub, fetch):
    hub.page_size, hub.link_origin = 2, hub.cdn_url
    assert fetch() == FILES
    assert [request.on_cdn for request in hub.requests if "/tree/" in request.path] == [False] * 3


def test_a_renamed_repository_is_followed_with_the_token(hub, fetch, monkeypatch):
    hub.publish("o/n", FILES, access="private")
    hub.renamed["o/old"] = "o/n"
    monkeypatch.setenv("HF_TOKEN", hub.token)
    assert fetch("o/old") == FILES


def test_the_token_goes_to_the_hub_alone(hub, fetch, client, monkeypatch, tmp_path):
    hub.publish("o/n", FILES, access="gated")
    monkeypatch.setenv("HF_TOKEN", hub.token)
    assert fetch() == FILES
    assert {(r.on_cdn, "authorization" in r.headers) for r in hub.requests} == {(False, True), (True, False)}
    download_url(client, hub.serve("a", b"1"), tmp_path / "a")
    assert "authorization" not in hub.requests[-1].headers


@pytest.mark.parametrize(
    ("include", "paths"),
    [
        (["*.parquet"], {"data/train.parquet"}),
        (["data/"], {"data/train.parquet", "data/it's é #1?.txt"}),
        (["README.md", "empty"], {"README.md", "empty"}),
    ],
)
def test_include_fetches_only_what_it_matches(hub, fetch, include, paths):
    assert set(fetch(include=include)) == set(hub.downloads()) == paths


def test_a_glob_that_matches_nothing_is_an_error_unless_the_files_are_pinned(fetch, client):
    message = failure(fetch, include=["*.csv"])
    assert "datasets.demo.src: `include` (*.csv) matches no file" in message
    assert "data/train.parquet" in message
    assert "`include` (*.csv) matches no file" in failure(fetch, include=["*.csv", "empty"])
    pinned_files = Repository(client, "dataset", "o/n", "main").select(["*.csv", "empty"], is_pinned=True)
    assert [file.path for file in pinned_files] == ["empty"]


@pytest.mark.parametrize(
    ("status", "headers", "pause"),
    [
        (429, {"RateLimit": '"api";r=0;t=42', "Retry-After": "7"}, 42),
        (429, {"RateLimit": '"api";r=5;t=42', "Retry-After": "7"}, 7),
        (503, {"RateLimit": '"api";r=0;t=42'}, 0.25),
        (503, {"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT"}, 0.25),
    ],
)
def test_the_wait_that_the_server_asks_for_is_kept(hub, fetch, client, status, headers, pause):
    hub.refuse(status, headers)
    assert fetch() == FILES
    assert client.pauses == [pause]


def test_endless_refusals_and_endless_waits_end_in_an_error(hub, fetch):
    hub.refuse(429, {"Retry-After": "86400"})
    assert "86400 s" in failure(fetch)
    hub.refuse(429, times=100)
    assert "rate limit" in failure(fetch)


def test_a_cut_or_refused_file_of_the_hub_is_fetched_again(hub, client, tmp_path):
    repository = Repository(client, "dataset", "o/n", "main")
    entries = repository.select(["*.parquet"])
    hub.cuts = [20_000] * 8
    hub.refuse(503)
    repository.download(entries, tmp_path / "out")
    assert (tmp_path / "out" / "data" / "train.parquet").read_bytes() == LARGE


@pytest.mark.parametrize("honours_ranges", [True, False])
def test_a_cut_url_continues(hub, client, tmp_path, honours_ranges):
    hub.cuts, hub.honours_ranges = [20_000] * (10 if honours_ranges else 2), honours_ranges
    assert download_url(client, hub.serve("a", LARGE), tmp_path / "a") == hash_of(LARGE)
    assert hub.requests[-1].headers["range"] == f"bytes={200_000 if honours_ranges else 20_000}-"
    assert sum(client.progress.arrived) == len(LARGE)


@pytest.mark.parametrize("left", [LARGE[:1000], bytes(1000), bytes(400_000)], ids=["good", "stale", "long"])
def test_what_an_interrupted_run_left_is_used_only_if_it_is_right(hub, client, tmp_path, left):
    url, hub.cuts = hub.serve("a", LARGE), [1] + [0] * 5
    assert "cannot reach" in failure(download_url, client, url, tmp_path / "a")
    (partial,) = tmp_path.iterdir()
    partial.write_bytes(left)
    assert download_url(client, url, tmp_path / "a", hash_of(LARGE)) == hash_of(LARGE)
    assert ("range" in hub.requests[-1].headers) == LARGE.startswith(left)


@pytest.mark.parametrize("path", ["README.md", "data/train.parquet"])
def test_bytes_that_differ_from_the_listing_are_refused_and_never_offered_as_a_pin(
    hub, fetch, client, tmp_path, path
):
    hub.altered[path] = FILES[path][::-1]
    assert f"the bytes that came for {path}" in failure(fetch)
    assert not (tmp_path / "out" / path).exists()
    repository, job = (
        Repository(client, "dataset", "o/n", "main"),
        {"path": path, "hash": hash_of(FILES[path])},
    )
    assert "the bytes that came" in failure(pinned.fetch_file, repository, job, tmp_path / "one")


@pytest.mark.parametrize(
    ("access", "token", "words"),
    [
        (None, "", "missing, private or gated"),
        ("private", "", "HF_TOKEN"),
        ("gated", "", "accept its terms"),
        ("gated", Hub.stranger_token, "account that your token belongs to"),
        ("private", Hub.stranger_token, "does not exist, or is private"),
        ("public", "hf_expired", "did not accept your token"),
    ],
)
def test_a_refusal_names_its_causes_and_not_the_token(hub, fetch, monkeypatch, access, token, words):
    if access:
        hub.publish("o/other", FILES, access=access)
    monkeypatch.setenv("HF_TOKEN", token)
    message = failure(fetch, "o/other")
    assert words in message
    assert "hf_" not in message


def test_a_missing_revision_is_named(fetch):
    assert "o/n has no revision v9" in failure(fetch, rev="v9")


def test_an_unreachable_hub_is_reported_at_once_without_its_password(fetch, client, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://me:sesame@127.0.0.1:{closed.getsockname()[1]}")
        message = failure(fetch)
    assert message.startswith("datasets.demo.src: cannot reach http://127.0.0.1")
    assert "flakemill build NAME --src [DATASET=]PATH" in message
    assert "sesame" not in message
    assert sum(client.pauses) < 1


@pytest.mark.parametrize(("status", "words"), [(403, "Blocked by policy"), (200, "cannot reach")])
def test_a_proxy_that_answers_in_the_hubs_place(hub, fetch, status, words):
    hub.refuse(status, body=b"Blocked by policy")
    message = failure(fetch)
    assert words in message
    assert "--src" in message


def test_a_proxy_is_used(hub, fetch, monkeypatch):
    with Hub() as elsewhere:
        monkeypatch.setenv("HF_ENDPOINT", elsewhere.url)
        monkeypatch.setenv("http_proxy", hub.url)
        close_session()
        assert fetch(include=["README.md"]) == {"README.md": FILES["README.md"]}
        assert elsewhere.requests == []


def test_a_listing_cannot_name_a_path_outside_the_folder(hub, fetch, tmp_path):
    hub.publish("o/n", {"../beside": b"1"})
    assert "outside o/n" in failure(fetch)
    assert not (tmp_path / "beside").exists()


@pytest.mark.parametrize(("given", "words"), [("", "no hash is pinned yet"), ("ab" * 32, "hash mismatch")])
def test_a_wrong_hash_prints_the_commit_and_the_corrected_block(hub, client, tmp_path, given, words):
    repository, out = Repository(client, "dataset", "o/n", "main"), tmp_path / "out"
    message = failure(pinned.fetch_tree, repository, {"include": ["data/*"], "hash": given}, out)
    assert message.startswith(f"{words} for o/n at commit {hub.commit}.")
    assert message.endswith(
        f'src = {{\n  dataset = "o/n";\n  rev = "{hub.commit}";\n  include = [ "data/*" ];\n'
        f'  hash = "{nar_hash(out)}";\n}};'
    )


def test_pins_of_large_files_are_checked_without_downloading_them(hub, client, tmp_path):
    repository = Repository(client, "dataset", "o/n", "main")
    hashes = {
        "data/train.parquet": hashlib.sha256(LARGE).hexdigest(),
        "README.md": hash_of(FILES["README.md"]),
    }
    pinned.check_files(repository, hashes, tmp_path / "small")
    assert set(hub.downloads()) == {"README.md"}
    message = failure(pinned.check_files, repository, hashes | {"data/train.parquet": "0" * 64}, tmp_path)
    assert f'"data/train.parquet" = "{hash_of(LARGE)}";' in message
    assert "Did you mean README.md?" in failure(pinned.check_files, repository, {"README.m": ""}, tmp_path)


def test_one_file_at_a_commit_needs_no_api_request(hub, client, tmp_path):
    repository = Repository(client, "dataset", "o/n", hub.commit)
    pinned.fetch_file(repository, {"path": "data/train.parquet", "hash": hash_of(LARGE)}, tmp_path / "one")
    assert (tmp_path / "one").read_bytes() == LARGE
    assert not [request for request in hub.requests if request.path.startswith("/api/")]


def test_a_download_of_no_stated_length_must_come_twice_alike(client, tmp_path, hub):
    answers = [LARGE[:1000], LARGE, LARGE]

    class Closing(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + answers.pop(0))

    with HTTPServer(("127.0.0.1", 0), Closing) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            found = download_url(client, f"http://127.0.0.1:{server.server_port}/a", tmp_path / "a")
        finally:
            server.shutdown()
    assert (found, answers) == (hash_of(LARGE), [])


def test_a_url_that_changes_between_two_attempts_is_not_spliced(hub, client, tmp_path):
    url, hub.cuts = hub.serve("a", LARGE), [1000]
    client.check_cancelled = lambda seconds=None: seconds is None or hub.serve("a", LARGE[::-1])
    assert download_url(client, url, tmp_path / "a") == hash_of(LARGE[::-1])


@pytest.mark.parametrize(("name", "decoded"), [("a.txt", True), ("a.txt.gz", False)])
def test_gzip_encoding_is_undone_unless_the_file_is_a_gzip_file(hub, client, tmp_path, name, decoded):
    packed = gzip.compress(b"text")
    url = hub.serve(name, packed, {"Content-Encoding": "gzip"})
    assert download_url(client, url, tmp_path / "a") == hash_of(b"text" if decoded else packed)


def test_a_password_comes_from_netrc_and_stays_out_of_errors(hub, client, tmp_path):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login me password sesame\n")
    download_url(client, hub.serve("a", b"1"), tmp_path / "a")
    assert hub.requests[-1].headers["authorization"] == "Basic bWU6c2VzYW1l"
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login me sesame\n")
    assert "sesame" not in failure(download_url, client, hub.serve("a", b"1"), tmp_path / "a")


def test_a_downloads_name_is_always_one_file_name():
    paths = ("", "/", "/d/a/", "/%2e%2E", "/a%2Fb%00", "/%C3%a9%FF#x/y")
    names = [file_name(f"https://example.org{path}") for path in paths]
    assert names == ["download", "download", "a", "download", "a%2Fb%00", "é%FF"]


@pytest.mark.parametrize("status", [202, 203, 204])
def test_only_a_status_that_brings_the_file_is_taken_for_it(hub, client, tmp_path, status):
    hub.refuse(status)
    assert f"answered {status}" in failure(download_url, client, hub.serve("a", LARGE), tmp_path / "a")


def test_a_server_that_caps_its_ranges_is_asked_to_the_end(hub, client, tmp_path):
    for start in range(0, len(LARGE), 100_000):
        headers = {"ETag": "1", "Content-Range": f"bytes {start}-{start + 99_999}/{len(LARGE)}"}
        hub.refuse(206, headers, body=LARGE[start : start + 100_000])
    assert download_url(client, hub.serve("a", b""), tmp_path / "a") == hash_of(LARGE)


@pytest.mark.parametrize("stated", ["bytes 0-9/*", "bytes 5-14/15", "bytes 0-4/5", "bytes 0-9/99", ""])
def test_a_part_never_passes_for_the_whole(hub, client, tmp_path, stated):
    hub.refuse(206, {"Content-Range": stated}, body=bytes(10), times=100)
    failure(download_url, client, hub.serve("a", b""), tmp_path / "a")
    assert not (tmp_path / "a").exists()


def test_a_file_stops_at_its_listed_size(hub, fetch, client):
    hub.altered["data/train.parquet"] = bytes(40 << 20)
    assert "than the 300,000 bytes that the Hub lists" in failure(fetch, include=["*.parquet"])
    assert sum(client.progress.arrived) < 20 << 20


@pytest.mark.parametrize(
    ("content", "words"),
    [(b"\xef\xbb\xbf<HTML>\n", "gave a web page"), (b"version https://git-lfs.github.com/spec/v1\n", "LFS")],
)
def test_what_came_in_place_of_the_pinned_file_is_named_and_not_offered(
    hub, client, tmp_path, content, words
):
    job = {"url": hub.serve("a.txt", content), "hash": hash_of(b"data"), "unpack": False}
    message = failure(pinned.fetch_url, client, job, tmp_path / "a")
    assert words in message
    assert hash_of(content) not in message


def test_errors_and_logs_quote_no_secret(hub, client, tmp_path, caplog):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login me password sesame\n")
    hub.refuse(401, {"X-Error-Message": "bad \x1b[31mbWU6c2VzYW1l"})
    message = failure(download_url, client, hub.serve("a", b"") + "?key=sesame", tmp_path / "a")
    assert "/plain/a answered 401 Unauthorized (bad [31m…)" in message
    logging.getLogger("huggingface_hub.file_download").warning("cut: %s", f"{hub.cdn_url}/a?Signature=sesame")
    assert caplog.messages == [f"cut: {hub.cdn_url}/a"]


def test_a_gzip_encoded_answer_is_taken_to_its_end(hub, client, tmp_path):
    packed, encoding = gzip.compress(b"one") + gzip.compress(LARGE), {"Content-Encoding": "gzip"}
    assert "cut, damaged" in failure(
        download_url, client, hub.serve("a", packed[:-99], encoding), tmp_path / "a"
    )
    hub.cuts = [1000]
    assert download_url(client, hub.serve("a", packed, encoding), tmp_path / "a") == hash_of(b"one" + LARGE)


def test_parts_without_a_version_count_once_they_agree_twice(hub, client, tmp_path):
    url, hub.cuts = hub.serve("a", LARGE, {"ETag": ""}), [100_000] * 99
    assert download_url(client, url, tmp_path / "a") == hash_of(LARGE)
    assert len(hub.requests) == 6
