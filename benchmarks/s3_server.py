"""A MinIO server on loopback, for the benchmarks and the tests."""

import contextlib
import os
import socket
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path

KEY, SECRET = "dummy", "dummy-secret"


def environment(endpoint: str) -> dict[str, str]:
    """Return variables under which an S3 client can reach that endpoint alone."""
    return {name: value for name, value in os.environ.items() if not name.startswith("AWS_")} | {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_PROXY": "127.0.0.1",
    }


@contextlib.contextmanager
def minio(folder: Path) -> Iterator[str]:
    """Serve a folder, and yield the endpoint."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = "{}:{}".format(*probe.getsockname())
    settings = {"ROOT_USER": KEY, "ROOT_PASSWORD": SECRET, "UPDATE": "off", "BROWSER": "off"}
    server = subprocess.Popen(
        [
            "minio",
            "server",
            "--quiet",
            "--certs-dir",
            folder / ".certs",
            "--address",
            address,
            folder / "data",
        ],
        env=os.environ | {f"MINIO_{name}": value for name, value in settings.items()},
        stdout=subprocess.DEVNULL,
    )
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        while server.poll() is None:
            with contextlib.suppress(OSError):
                direct.open(f"http://{address}/minio/health/cluster").close()
                break
            time.sleep(0.1)
        yield f"http://{address}"
    finally:
        server.kill()
        server.wait()
