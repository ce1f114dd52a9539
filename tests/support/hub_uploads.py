"""The stand-in Hub, taking uploads as the real one does from a client without Xet."""

import base64
import hashlib
import json
import re
from urllib.parse import urlsplit

import yaml

from support.hub import LARGE_SUFFIXES, Hub, _error, _Handler, _json, _Reply

_UPLOAD = re.compile(r"/api/datasets/(.+)/(preupload|commit)/main")
_INFO = re.compile(r"/api/datasets/([^/]+/[^/]+)")


class WritableHub(Hub):
    def __init__(self):
        super().__init__()
        self._uploaded = {}
        for server in self._servers:
            server.RequestHandlerClass = _WritingHandler

    def files(self, name):
        repository = self._repositories["dataset", name]
        return repository.commits[repository.refs["main"]]

    def access(self, name):
        return self._repositories["dataset", name].access

    def _answer(self, request):
        match = _INFO.fullmatch(urlsplit(request.path).path)
        if match and (repository := self._repositories.get(("dataset", match[1]))):
            info = {"id": match[1], "sha": repository.refs["main"], "private": repository.access == "private"}
            return self._check_access(request, repository, wants_content=False) or _json(info)
        return super()._answer(request)

    def _take(self, path, token, body):
        if path.startswith("/upload/"):
            self._uploaded[hashlib.sha256(body).hexdigest()] = body
            return _Reply(200)
        if token != f"Bearer {self.token}":
            return _Reply(401, headers={"X-Error-Message": "Invalid username or password."})
        if path == "/api/repos/create":
            return self._create(json.loads(body))
        if path == "/api/validate-yaml":
            yaml.safe_load(json.loads(body)["content"].split("\n---\n")[0])
            return _json({})
        if path.endswith("/info/lfs/objects/batch"):
            action = {"actions": {"upload": {"href": f"{self.cdn_url}/upload/?Signature=signed"}}}
            return _json({"objects": [item | action for item in json.loads(body)["objects"]]})
        name, verb = _UPLOAD.fullmatch(path).groups()
        if verb == "commit":
            return self._commit(name, [json.loads(line) for line in body.splitlines()])
        modes = {True: "lfs", False: "regular"}
        files = [
            {
                "path": each["path"],
                "shouldIgnore": False,
                "uploadMode": modes[each["path"].endswith(LARGE_SUFFIXES)],
            }
            for each in json.loads(body)["files"]
        ]
        return _json({"files": files})

    def _create(self, wanted):
        name = f"{wanted['organization']}/{wanted['name']}"
        reply = _json({"url": f"{self.url}/datasets/{name}"})
        if ("dataset", name) in self._repositories:
            reply.status = 409
        else:
            is_private = wanted.get("private") or wanted.get("visibility") == "private"
            self.publish(name, {".gitattributes": b""}, access="private" if is_private else "public")
        return reply

    def _commit(self, name, lines):
        if lines[0]["value"].get("parentCommit") != self._repositories["dataset", name].refs["main"]:
            return _error(412, "Conflict", "A commit has happened since.")
        files = dict(self.files(name))
        for kind, value in ((line["key"], line["value"]) for line in lines[1:]):
            if kind == "deletedFile":
                del files[value["path"]]
            else:
                is_small = kind == "file"
                files[value["path"]] = (
                    base64.b64decode(value["content"]) if is_small else self._uploaded[value["oid"]]
                )
        commit = self.publish(name, files, access=self.access(name))
        return _json({"commitOid": commit, "commitUrl": f"{self.url}/datasets/{name}/commit/{commit}"})


class _WritingHandler(_Handler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        reply = self.server.hub._take(urlsplit(self.path).path, self.headers.get("Authorization"), body)
        self.send_response(reply.status)
        for name, value in (reply.headers | {"Content-Length": str(len(reply.body))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply.body)

    do_PUT = do_POST
