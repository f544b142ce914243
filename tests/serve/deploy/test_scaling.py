"""Ray Serve scales by load that does not pass through it. With the engine double."""

import pytest

from serve.model.hub import find_model
from tests.support.chat import user
from tests.support.double_stack import serving_double
from tests.support.models import GRANITE
from tests.support.streams import Stream, ended, model_metric, until

pytestmark = pytest.mark.stack

EAGER = {"target": 2, "up_seconds": 0, "down_seconds": 0, "window_seconds": 11}


async def test_replicas_and_ingresses_grow_with_the_load_and_shrink_with_no_stream_lost(tmp_path):
    settings = {"replicas": [1, 2], "autoscaling": EAGER, "engine_flags": ["--step=0.05"]}
    settings |= {"ingress_replicas": [1, 2], "ingress_autoscaling": EAGER}
    with serving_double(find_model(GRANITE), tmp_path, **settings) as server:

        def counts():
            return {len(server.named(f"callseal:{name}")) for name in ("Replica", "Ingress")}

        load = [Stream(server.url, messages=user(f"⟦{'word ' * 20_000}⟧")) for _ in range(4)]
        await until(lambda: counts() == {2} and model_metric(server, "replicas") == 2)
        for stream in load:
            stream.task.cancel()

        text, number = "word " * 40, 0
        while counts() != {1}:
            number += 1
            (stream,) = await ended([Stream(server.url, messages=user(f"{number} ⟦{text}.⟧"))])
            assert stream.reply["choices"][0]["message"]["content"] == f"{text}."
            assert number < 200, "they did not shrink"
        assert model_metric(server, "retries_total", kind="resume") == 0
