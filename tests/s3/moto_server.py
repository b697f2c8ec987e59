"""A moto server on loopback with a request log and request hooks, and a client that inspects its bucket."""

import io
import json
import logging
import threading
from contextlib import contextmanager
from urllib.parse import unquote

import boto3
import pyarrow.parquet as pq
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server
from werkzeug.wrappers import Request, Response

from rfb_assets.s3.bucket import PROBE_PREFIX

PREFIX = "cnpj/dados"


class MotoServer:
    def __init__(self):
        self._moto = DomainDispatcherApplication(create_backend_app)
        # S3 evaluates a precondition and writes atomically. Moto does not, so this lock serializes the requests.
        self._lock = threading.Lock()
        self.reset()

    def reset(self):
        self.requests, self.headers, self._hooks = [], set(), []
        self.unsigned_error = None
        # Maps a PUT's If-Match header to the value that moto evaluates, or to None to ignore the header.
        self.rewrite_if_match = lambda value: value

    def add_hook(self, method, suffix, action):
        """Call `action` once, before a `method` request for a key that ends in `suffix`.

        If `action` returns (status, code), the server responds with that error.
        """
        self._hooks.append((method, suffix, action))

    def __call__(self, environ, start_response):
        request = Request(environ)
        key = unquote(request.path).partition(f"/{PREFIX}/")[2]
        with self._lock:
            hook = next((hook for hook in self._hooks if hook[0] == request.method and key.endswith(hook[1])), None)
            if hook:
                self._hooks.remove(hook)
        error = hook[2]() if hook else "authorization" not in request.headers and self.unsigned_error
        if isinstance(error, tuple):
            request.get_data()
            return Response(f"<Error><Code>{error[1]}</Code></Error>", error[0])(environ, start_response)
        if request.method == "PUT" and (if_match := environ.pop("HTTP_IF_MATCH", None)):
            environ.update({"HTTP_IF_MATCH": value} if (value := self.rewrite_if_match(if_match)) else {})
        with self._lock:
            self.requests.append(("COPY" if "x-amz-copy-source" in request.headers else request.method, key))
            self.headers.update(header.lower() for header, _ in request.headers)
            return list(self._moto(environ, start_response))

    def get_requested_keys(self, *methods):
        return [key for method, key in self.requests if method in methods and key and PROBE_PREFIX not in key]


@contextmanager
def run_moto_server():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    app = MotoServer()
    server = make_server("127.0.0.1", 0, app, threaded=True)
    app.endpoint = f"http://127.0.0.1:{server.port}"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield app
    finally:
        server.shutdown()
        server.server_close()


class MotoBucketClient:
    def __init__(self, server, bucket):
        self.server, self.bucket, self.url = server, bucket, f"s3://{bucket}/{PREFIX}"
        self.credential_settings = {
            "aws_access_key_id": "test-id",
            "aws_secret_access_key": "test-secret",
            "aws_endpoint_url": server.endpoint,
        }
        self.client = boto3.client(
            "s3",
            "us-east-1",
            endpoint_url=server.endpoint,
            aws_access_key_id="test-id",
            aws_secret_access_key="test-secret",
        )
        self.client.create_bucket(Bucket=bucket)

    def list_keys(self, directory=""):
        pages = self.client.get_paginator("list_objects_v2").paginate(
            Bucket=self.bucket, Prefix=f"{PREFIX}/{directory}"
        )
        return {item["Key"].removeprefix(f"{PREFIX}/") for page in pages for item in page.get("Contents", [])}

    def get_object(self, key):
        return self.client.get_object(Bucket=self.bucket, Key=f"{PREFIX}/{key}")["Body"].read()

    def put_object(self, key, content, **extra_args):
        self.client.put_object(Bucket=self.bucket, Key=f"{PREFIX}/{key}", Body=content, **extra_args)

    def delete_object(self, key):
        self.client.delete_object(Bucket=self.bucket, Key=f"{PREFIX}/{key}")

    def get_metadata(self, key):
        return self.client.head_object(Bucket=self.bucket, Key=f"{PREFIX}/{key}")["Metadata"]

    def read_contents(self, directory=""):
        return {key.removeprefix(directory): self.get_object(key) for key in self.list_keys(directory)}

    def read_json(self, key):
        return json.loads(self.get_object(key))

    def read_labels(self, directory):
        """Return the label in each Parquet object under `directory`."""
        contents = (self.get_object(key) for key in sorted(self.list_keys(directory)) if key.endswith(".parquet"))
        return [pq.read_table(io.BytesIO(content))["marca"][0].as_py() for content in contents]

    def read_release_labels(self):
        """Return the labels of the current release's tables, found by the procedure in docs/deployment.md."""
        return self.read_labels(f"_releases/{self.read_json('gold/_versao.json')['id']}/")
