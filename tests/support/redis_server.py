"""A real Redis on loopback."""

import subprocess
import time
from contextlib import contextmanager, suppress

import redis

from tests.support.stack import free_port


class RedisServer:
    def __init__(self, folder):
        self.folder = folder
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.client = redis.Redis.from_url(self.url, retry=None)

    def start(self):
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self.process = subprocess.Popen(command, cwd=self.folder, stdout=subprocess.DEVNULL)
        for _ in range(200):
            with suppress(redis.ConnectionError):
                return self.client.ping()
            time.sleep(0.05)
        raise TimeoutError("Redis did not start")

    def kill(self):
        self.process.kill()
        self.process.wait()


@contextmanager
def redis_server(folder):
    server = RedisServer(folder)
    try:
        server.start()
        yield server
    finally:
        server.kill()
