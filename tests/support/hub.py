"""A stand-in for the Hugging Face Hub on loopback, with the real one's habits and faults on request.

with Hub() as hub:
    commit = hub.publish("owner/name", folder)     # or a dict from path to bytes
    subprocess.run(..., env={**os.environ, "HF_ENDPOINT": hub.url})
"""

import hashlib
import json
import re
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, quote, unquote, urlsplit

LARGE_SUFFIXES = (".parquet", ".bin", ".safetensors", ".gz", ".zip")  # kept in LFS, whatever their size

_API = re.compile(r"/api/(dataset|model)s/(.+?)/(revision|tree)/([^/]+)")
_CACHE = re.compile(r"/api/resolve-cache/(dataset|model)s/(.+?)/([0-9a-f]{40})/(.+)")
_RESOLVE = re.compile(r"/(?:(dataset)s/)?(.+?)/resolve/([^/]+)/(.+)")


@dataclass
class Request:
    path: str
    headers: dict  # with names in lower case
    on_cdn: bool
    method: str = "GET"


@dataclass
class _Repository:
    access: str = "public"
    refs: dict = field(default_factory=dict)
    commits: dict = field(default_factory=dict)


@dataclass
class _Reply:
    status: int
    body: bytes = b""
    headers: dict = field(default_factory=dict)
    is_content: bool = False


class Hub:
    token = "hf_standInTokenThatMayReadEverything"
    stranger_token = "hf_standInTokenWithoutAnyAccess"

    def __init__(self):
        self.requests = []
        self.page_size = 1000
        self.link_origin = None  # a mirror's `Link` headers name another host
        self.honours_ranges = True
        self.cuts = []  # the next downloads end after that many bytes each
        self.altered = {}  # bytes to serve for a path, in place of those that the listing describes
        self.renamed = {}  # from an old name to the new one
        self._refusals = []
        self._repositories = {}
        self._plain = {}
        self._blobs = {}
        self._lock = threading.Lock()
        # Large files come from a second origin, to which no token may travel.
        self._servers = [ThreadingHTTPServer(("127.0.0.1", 0), _Handler) for _ in range(2)]
        self.url, self.cdn_url = (f"http://127.0.0.1:{server.server_port}" for server in self._servers)

    def __enter__(self):
        for server in self._servers:
            server.hub = self
            server.socket.listen(128)
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        for server in self._servers:
            server.shutdown()
            server.server_close()

    def publish(self, name, files, *, kind="dataset", ref="main", commit=None, access="public"):
        """Add a commit with a folder's files and return it. `access` may be "gated" or "private"."""
        if not isinstance(files, dict):
            paths = (path for path in Path(files).rglob("*") if path.is_file())
            files = {path.relative_to(files).as_posix(): path.read_bytes() for path in paths}
        listed = sorted((path, _sha256(content)) for path, content in files.items())
        commit = commit or hashlib.sha1(repr(listed).encode()).hexdigest()
        repository = self._repositories.setdefault((kind, name), _Repository())
        repository.access = access
        repository.commits[commit] = dict(files)
        repository.refs[ref] = commit
        return commit

    def serve(self, name, content, headers=None):
        """Offer bytes as any web server would, and return their URL."""
        self._plain[f"/plain/{name}"] = (content, headers or {})
        return f"{self.url}/plain/{quote(name)}"

    def refuse(self, status, headers=None, *, body=b"", times=1):
        """Answer the next requests with this status."""
        self._refusals += [_Reply(status, body, headers or {})] * times

    def downloads(self):
        """The path in its repository of each file that has been asked for. A client starts with HEAD."""
        paths = (urlsplit(request.path).path for request in self.requests if request.method == "HEAD")
        found = map(_RESOLVE.fullmatch, paths)
        return [unquote(match[4]) for match in found if match]

    def _answer(self, request):
        with self._lock:
            self.requests.append(request)
            if self._refusals:
                return self._refusals.pop(0)
        address = urlsplit(request.path)
        query = parse_qs(address.query)
        if request.on_cdn:
            signed = "Signature" in query
            return self._content(request, self._blobs[address.path]) if signed else _Reply(403)
        if unquote(address.path) in self._plain:
            return self._content(request, *self._plain[unquote(address.path)])
        match = (
            _CACHE.fullmatch(address.path) or _API.fullmatch(address.path) or _RESOLVE.fullmatch(address.path)
        )
        if not match:
            return _Reply(404)
        kind, name = match[1] or "model", match[2]
        if name in self.renamed:
            return _Reply(307, headers={"Location": request.path.replace(name, self.renamed[name], 1)})
        repository = self._repositories.get((kind, name))
        if refusal := self._check_access(request, repository, wants_content=match.re is not _API):
            return refusal
        rev = unquote(match[4] if match.re is _API else match[3])
        commit = repository.refs.get(rev, rev)
        if commit not in repository.commits:
            return _error(404, "RevisionNotFound", f"Invalid rev id: {rev}")
        files = repository.commits[commit]
        if match.re is _API:
            if match[3] == "revision":
                return _json({"id": name, "sha": commit, "siblings": [{"rfilename": path} for path in files]})
            return self._page(address.path, query, files)
        path = unquote(match[4])
        if path not in files:
            return _error(404, "EntryNotFound", "Entry not found")
        if match.re is _CACHE:
            return self._content(request, self.altered.get(path, files[path]), {"X-Repo-Commit": commit})
        return self._redirect(f"{kind}s/{name}", commit, path, files[path])

    def _check_access(self, request, repository, *, wants_content):
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        if token not in ("", self.token, self.stranger_token):
            return _Reply(401, headers={"X-Error-Message": "Invalid credentials in Authorization header"})
        if repository is None or (repository.access == "private" and token != self.token):
            if token:
                return _error(404, "RepoNotFound", "Repository not found")
            return _Reply(401, headers={"X-Error-Message": "Invalid username or password."})
        if repository.access == "gated" and wants_content and token != self.token:
            return _error(403 if token else 401, "GatedRepo", "Access to this repository is restricted.")
        return None

    def _page(self, path, query, files):
        folders = {parent.as_posix() for name in files for parent in Path(name).parents} - {"."}
        items = [{"type": "directory", "path": name, "size": 0, "oid": "0" * 40} for name in sorted(folders)]
        items += [_describe(name, content) for name, content in files.items()]
        if query.get("recursive", [""])[0].lower() != "true":
            items = [item for item in items if "/" not in item["path"]]
        start = int(query.get("cursor", [0])[0])
        end = start + self.page_size
        reply = _json(items[start:end])
        if end < len(items):
            reply.headers["Link"] = (
                f'<{self.link_origin or self.url}{path}?recursive=true&cursor={end}>; rel="next"'
            )
        return reply

    def _redirect(self, repository, commit, path, content):
        headers = {"X-Repo-Commit": commit}
        if not path.endswith(LARGE_SUFFIXES):
            location = f"/api/resolve-cache/{repository}/{commit}/{quote(path)}?etag={_blob(content)}"
            return _Reply(307, headers={**headers, "Location": location})
        digest = _sha256(content)
        self._blobs[f"/{digest}"] = self.altered.get(path, content)
        headers |= {"X-Linked-Etag": f'"{digest}"', "X-Linked-Size": str(len(content))}
        return _Reply(302, headers={**headers, "Location": f"{self.cdn_url}/{digest}?Signature=signed"})

    def _content(self, request, content, headers=None):
        headers = {"ETag": f'"{_blob(content)}"', **(headers or {})}
        wanted = re.fullmatch(r"bytes=(\d+)-", request.headers.get("range", ""))
        if not (wanted and self.honours_ranges):
            return _Reply(200, content, headers, is_content=True)
        start = int(wanted[1])
        if start >= len(content):
            return _Reply(416)
        headers["Content-Range"] = f"bytes {start}-{len(content) - 1}/{len(content)}"
        return _Reply(206, content[start:], headers, is_content=True)

    def _next_cut(self):
        with self._lock:
            return self.cuts.pop(0) if self.cuts else None


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        hub = self.server.hub
        headers = {name.lower(): value for name, value in self.headers.items()}
        reply = hub._answer(Request(self.path, headers, self.server is hub._servers[1], self.command))
        self.send_response(reply.status)
        # The real Hub reports the quota on every answer, not only when it is spent.
        usual = {"RateLimit": '"api";r=499;t=300', "Content-Length": str(len(reply.body))}
        for name, value in (usual | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            cut = hub._next_cut() if reply.is_content else None
            self.wfile.write(reply.body[:cut])
            self.close_connection |= cut is not None

    do_HEAD = do_GET

    def handle(self):
        with suppress(ConnectionError):  # a client may hang up
            super().handle()

    def log_message(self, *_):
        pass


def _sha256(content):
    return hashlib.sha256(content).hexdigest()


def _blob(content):
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def _describe(path, content):
    item = {"type": "file", "path": path, "size": len(content)}
    if not path.endswith(LARGE_SUFFIXES):
        return item | {"oid": _blob(content)}
    pointer = f"oid sha256:{_sha256(content)}\nsize {len(content)}\n".encode()
    large = {"oid": _sha256(content), "size": len(content), "pointerSize": len(pointer)}
    return item | {"oid": _blob(pointer), "lfs": large}


def _json(value):
    return _Reply(200, json.dumps(value).encode(), {"Content-Type": "application/json"})


def _error(status, code, message):
    return _Reply(status, headers={"X-Error-Code": code, "X-Error-Message": message})
