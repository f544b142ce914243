"""Serves the whole application on a private Ray, with the engine double in place of vLLM."""

import json
import signal
import sys
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tests.support.stack import Stack, started

_READY = "Ready, with logs in "
PROXIES = {"python": {}, "haproxy": {"RAY_SERVE_ENABLE_HA_PROXY": "1"}}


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
def serving_double(model, folder, proxy=None, **settings):
    """`settings` are fields of the config. The model's folder gives only the tokenizer.

    With one of `PROXIES` it is served as on a cluster, and otherwise as in local mode."""
    settings = {"model": str(model), "served_names": ["double"], **settings}
    settings["store_directory"] = str(folder / "store")
    flags = [json.dumps(settings), *filter(None, [proxy])]
    with started(model, folder, *flags, kind=DoubleStack, variables=PROXIES.get(proxy)) as stack:
        stack.wait_until(lambda: _READY in stack.log.read_text())
        yield stack


def main(port, settings, proxy=None):
    from serve.deploy.listener import shared_listener
    from serve.launch.local import local_ray

    with suppress(KeyboardInterrupt), local_ray(verbose=False) as logs, ExitStack() as running:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        from ray import serve

        from serve.deploy.app import build_app
        from tests.support.configs import one_model
        from tests.support.engine_double import DoubleReplica

        config = one_model(**json.loads(settings))
        handover = None
        if proxy:
            serve.start(http_options={"host": "127.0.0.1", "port": int(port)})
        else:
            handover = running.enter_context(shared_listener("127.0.0.1", int(port))).handover
            serve.start(proxy_location="Disabled")
        serve.run(build_app(config, DoubleReplica, handover), name="callseal")
        print(f"{_READY}{logs}", flush=True)
        signal.pause()


if __name__ == "__main__":
    main(*sys.argv[1:])
