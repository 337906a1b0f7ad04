"""A real S3 server on the loopback, which can be made to fail, and two small tilesets."""

import io
import json
import logging
import os
import shutil
import threading
import uuid

import pytest

from tests.publish.mock_stores import MockStores
from tests.verify.support import cook, hills, write_dem


class S3:
    """moto behind a hook: `before(method, path)` may return an HTTP status to answer with instead."""

    def __init__(self):
        import boto3
        from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
        from werkzeug.serving import make_server

        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self._moto, self.before, self.requests = DomainDispatcherApplication(create_backend_app), None, []
        self.server = make_server("127.0.0.1", 0, self._answer, threaded=True)
        self.endpoint = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=(0.02,), daemon=True).start()
        keys = {"aws_access_key_id": "test", "aws_secret_access_key": "test", "region_name": "us-east-1"}
        self.client = boto3.client("s3", endpoint_url=self.endpoint, **keys)

    def _answer(self, environ, start):
        request = environ["REQUEST_METHOD"], environ["PATH_INFO"].split("/", 3)[-1]
        self.requests.append(request)
        if status := self.before and self.before(*request):
            environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0))
            start(f"{status} Injected", [("Content-Length", "0")])
            return [b""]
        return self._moto(environ, start)

    def new_bucket(self):
        self.bucket, self.before = f"b{uuid.uuid4().hex}", None
        self.url, self.http = f"s3://{self.bucket}/terrain", f"{self.endpoint}/{self.bucket}/terrain"
        self.client.create_bucket(Bucket=self.bucket)
        self.requests.clear()

    def get(self, name):
        """The body is read at once. Left unread, its socket would cause a warning in some later test."""
        answer = self.client.get_object(Bucket=self.bucket, Key=f"terrain/{name}")
        return answer | {"Body": io.BytesIO(answer["Body"].read())}

    def put(self, name, data, **headers):
        self.client.put_object(Bucket=self.bucket, Key=f"terrain/{name}", Body=data, **headers)

    def files(self):
        """All that is published, except the ledgers."""
        listed = self.client.list_objects_v2(Bucket=self.bucket).get("Contents", [])
        names = [one["Key"].removeprefix("terrain/") for one in listed if not one["Key"].endswith(".json.gz")]
        return {name: self.get(name)["Body"].read() for name in names}


@pytest.fixture(scope="session")
def _s3():
    s3 = S3()
    yield s3
    s3.server.shutdown()


@pytest.fixture
def s3(_s3, monkeypatch):
    """An empty bucket. The environment names its endpoint and dummy keys, so no client looks for others."""
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "test")
    for name in ("AWS_ENDPOINT", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"):
        monkeypatch.setenv(name, _s3.endpoint)
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    _s3.new_bucket()
    return _s3


@pytest.fixture
def stores(monkeypatch, tmp_path):
    """A mock of all three stores. The environment names it, with dummy keys, and no other host."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "GOOGLE_", "AZURE_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    with MockStores() as server:
        account = dict.fromkeys(["private_key", "private_key_id", "client_email"], "test")
        account |= {"disable_oauth": True, "gcs_base_url": server.url}
        (file := tmp_path / "account.json").write_text(json.dumps(account), "utf-8")
        settings = {
            "AWS_ENDPOINT_URL": server.url,
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_REGION": "us-east-1",
            "GOOGLE_BASE_URL": server.url,
            "GOOGLE_SERVICE_ACCOUNT": str(file),
            "AZURE_STORAGE_ENDPOINT": server.url,
            "AZURE_STORAGE_ACCOUNT_NAME": "test",
            "AZURE_STORAGE_ACCOUNT_KEY": "dGVzdA==",
        }
        for name, value in settings.items():
            monkeypatch.setenv(name, value)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def _little_patience(monkeypatch):
    monkeypatch.setattr("cook.remote.retries.FAULT_SECONDS", 0.2)


@pytest.fixture(scope="session")
def nights(tmp_path_factory):
    """Two gzipped tilesets. The second has one corner changed and is narrower, so some tiles are gone."""
    home, heights = tmp_path_factory.mktemp("nights"), hills(33)
    options = {"tiling": "local", "gzip": True, "effort": "fast", "max_error": 0.5}
    options["settings"] = ["tiles.tile_cells=16", "tiles.normals=false"]
    cook(write_dem(home / "dem.tif", heights, 5e5, 5e6, 10, "EPSG:32632"), home / "monday", **options)
    heights[-4:, :4] += 9
    heights[17:, 17:] = float("nan")
    cook(write_dem(home / "dem.tif", heights, 5e5, 5e6, 10, "EPSG:32632"), home / "tuesday", **options)
    return home / "monday", home / "tuesday"


@pytest.fixture
def monday(nights, tmp_path):
    """A copy that a test may damage."""
    return shutil.copytree(nights[0], tmp_path / "monday")


def files_of(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and ".cook" not in path.parts)
    return {
        p.relative_to(folder).as_posix(): p.read_bytes() for p in paths if not p.name.endswith(".json.gz")
    }
