"""moto's S3 server on loopback, with one bucket."""

import logging
from contextlib import contextmanager

import boto3
from moto.s3.models import s3_backends
from moto.server import ThreadedMotoServer

SECRET = "dummySecretThatMustStayOnTheHost"


class Bucket(logging.Handler):
    title = "corpus"

    def __init__(self, endpoint, home):
        super().__init__()
        self.requests = []
        # With all of these the client has no reason to ask any other host, or to read the user's files.
        self.env = {
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_ENDPOINT_URL_S3": endpoint,
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": str(home / "aws-config"),
            "AWS_SHARED_CREDENTIALS_FILE": str(home / "aws-credentials"),
        }

    def emit(self, record):
        self.requests.append(record.getMessage())

    def put(self, key, content):
        self.client.put_object(Bucket=self.title, Key=key, Body=content)

    def downloads(self):
        """The keys that were read since the last call."""
        lines, self.requests = self.requests, []
        start = f"GET /{self.title}/"
        return sorted({line.partition(start)[2].partition(" HTTP")[0] for line in lines if start in line})


@contextmanager
def bucket_server(monkeypatch, home):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    bucket = Bucket(f"http://127.0.0.1:{server.get_host_and_port()[1]}", home)
    for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    for name, value in bucket.env.items():
        monkeypatch.setenv(name, value)
    log = logging.getLogger("werkzeug")
    log.setLevel(logging.INFO)
    log.addHandler(bucket)
    try:
        bucket.client = boto3.Session().client("s3", endpoint_url=bucket.env["AWS_ENDPOINT_URL"])
        bucket.client.create_bucket(Bucket=bucket.title)
        yield bucket
    finally:
        log.removeHandler(bucket)
        server.stop()
        s3_backends.reset()  # which outlive the server
