"""Serves the whole application on a private Ray, with the engine double in place of vLLM.

With `proxy` it serves through Ray's proxy, as on a cluster. There it can also serve `/echo`, which
is what Ray Serve costs with nothing of Callseal's in it.
"""

import asyncio
import json
import signal
import sys
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tests.support.stack import Stack, started

_READY = "Ready, with logs in "


class DoubleStack(Stack):
    def command(self, flags):
        root = f"PYTHONPATH={Path(__file__).parents[2]}"
        return ["env", root, sys.executable, "-m", __name__, str(self.port), *flags]

    def logs(self):
        """All that the deployments and the proxy have logged."""
        folder = Path(self.log.read_text().partition(_READY)[2].splitlines()[0])
        files = [*folder.glob("serve/*.log"), *folder.glob("worker-*")]
        return "".join(file.read_text(errors="replace") for file in files)


@contextmanager
def serving_double(model, folder, *extras, **settings):
    """`settings` are fields of the config. The model's folder gives only the tokenizer."""
    settings = {"model": str(model), "served_names": ["double"], **settings}
    settings["store_directory"] = str(folder / "store")
    with started(model, folder, json.dumps(settings), *extras, kind=DoubleStack) as stack:
        stack.wait_until(lambda: _READY in stack.log.read_text())
        yield stack


def echo_app():
    from ray import serve
    from starlette.responses import StreamingResponse

    options = {"ray_actor_options": {"num_cpus": 0}, "max_ongoing_requests": 4096}
    options["logging_config"] = {"enable_access_log": False}

    @serve.deployment(**options)
    class Chunks:
        async def stream(self, body):
            for _ in range(body["chunks"]):
                await asyncio.sleep(body["pause"])
                yield "data: " + "x" * 200 + "\n\n"

    @serve.deployment(**options)
    class Echo:
        def __init__(self, chunks):
            self._chunks = chunks.options(stream=True)

        async def __call__(self, request):
            body = await request.json()
            if body["hops"] == 2:
                return StreamingResponse(self._chunks.stream.remote(body))
            return StreamingResponse(Chunks.func_or_class().stream(body))

    return Echo.bind(Chunks.bind())


def main(port, settings, *extras):
    from serve.deploy.listener import shared_listener
    from serve.deploy.local import local_ray

    with suppress(KeyboardInterrupt), local_ray(verbose=False) as logs, ExitStack() as running:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        from ray import serve

        from serve.config import ServerConfig
        from serve.deploy.app import build_app
        from tests.support.engine_double import DoubleReplica

        config = ServerConfig(**json.loads(settings))
        handover = None
        if "proxy" in extras:
            serve.start(http_options={"host": "127.0.0.1", "port": int(port)})
        else:
            handover = running.enter_context(shared_listener("127.0.0.1", int(port))).handover
            serve.start(proxy_location="Disabled")
        serve.run(build_app(config, DoubleReplica, handover), name="callseal")
        if "echo" in extras:
            serve.run(echo_app(), name="echo", route_prefix="/echo")
        print(f"{_READY}{logs}", flush=True)
        signal.pause()


if __name__ == "__main__":
    main(*sys.argv[1:])
