"""Object stores on loopback: MinIO for s3://, and an emulator for gs://."""

import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request

from regulax import places

_KEY = "made-up-credential"
# Until a server has started, both schemes lead to a port of this machine that nothing listens on.
OFFLINE = {
    "NO_GCE_CHECK": "true",
    "FSSPEC_GCS_TOKEN": "anon",
    "STORAGE_EMULATOR_HOST": "http://127.0.0.1:1",
    "AWS_ENDPOINT_URL": "http://127.0.0.1:1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_ACCESS_KEY_ID": _KEY,
    "AWS_SECRET_ACCESS_KEY": _KEY,
}


def is_installed(scheme):
    return scheme == "gs" or shutil.which("minio")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


class Server:
    """Inside, this process and its children reach it under that scheme."""

    def __init__(self, scheme, folder):
        self.bucket, self._folder = places.Remote(scheme, "lab"), folder
        self._port = str(free_port())
        self._url = f"http://127.0.0.1:{self._port}"

    def __enter__(self):
        (self._folder / "lab").mkdir(parents=True)  # which MinIO takes for a bucket
        variable = "AWS_ENDPOINT_URL" if self.bucket.scheme == "s3" else "STORAGE_EMULATOR_HOST"
        os.environ[variable] = self._url
        places._file_system.cache_clear()
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        if self.bucket.scheme == "s3":
            command = ["minio", "server", "--address", f"127.0.0.1:{self._port}", "."]
        else:
            # Python's server queues five connections, and regulax opens more at once.
            code = "import socketserver as s; s.TCPServer.request_queue_size = 512\n"
            code += "from gcp_storage_emulator.__main__ import main; main()"
            command = [sys.executable, "-c", code, "start", "-q", "--host", "127.0.0.1"]
            command += ["--port", self._port, "--default-bucket", "lab", "--in-memory"]
        variables = {"MINIO_ROOT_USER": _KEY, "MINIO_ROOT_PASSWORD": _KEY, "HOME": self._folder}
        variables |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "PATH": os.environ["PATH"]}
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen(command, cwd=self._folder, env=variables, **quiet)
        while not self._answers():
            assert self.process.poll() is None, "the server did not start"
            time.sleep(0.1)

    def stop(self):
        self.process.kill()
        self.process.wait()

    def _answers(self):
        try:
            return urllib.request.urlopen(f"{self._url}/minio/health/cluster", timeout=5)
        except urllib.error.HTTPError as error:
            return error.code != 503
        except OSError:
            return False
