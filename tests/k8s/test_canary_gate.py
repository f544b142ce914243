"""The gate, on Callseal's own routes, decode loop and engine core around a scripted model."""

import asyncio
import json
import socket
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import uvicorn

from serve.model.families import MISTRAL
from serve.wire.routes import create_api
from tests.k8s.programs import run
from tests.k8s.traffic import BLUE, GREEN, promotion
from tests.serve.conftest import running
from tests.support.scripted_server import call, script

CALLSEAL = Path(sys.executable).with_name("callseal")
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}


def case(city):
    return {
        "id": city,
        "messages": script(call("weather", json.dumps({"city": city}))),
        "tools": [{"type": "function", "function": {"name": "weather", "parameters": CITY}}],
        "expected": [{"weather": {"city": [city]}}],
    }


@asynccontextmanager
async def listening(deployment):
    api = create_api(deployment.config, deployment)
    server = uvicorn.Server(uvicorn.Config(api, log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        serving = asyncio.create_task(server.serve([listener]))
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            await serving


async def test_a_good_deployment_is_promoted_and_a_worse_one_gets_no_traffic(
    traffic, random_model, tmp_path, tmp_path_factory, pytestconfig
):
    cases, baseline = tmp_path / "cases.jsonl", tmp_path / "baseline.json"
    cases.write_text("".join(json.dumps(case(city)) + "\n" for city in ("Lima", "Oslo", "Pune")))

    with running(random_model, tmp_path_factory, pytestconfig, "ScriptedExecutor") as blue:
        async with listening(blue) as url:
            record = f"--url={url}", f"--cases={cases}", f"--save={baseline}"
            await asyncio.to_thread(run, CALLSEAL, "bench", "accuracy", *record)

        # It starts and answers, but it takes the model's calls for text.
        async with listening(blue.variant(dialect=MISTRAL)) as url:
            status, output = await asyncio.to_thread(traffic.canary, *promotion(baseline, url))
        assert (status, traffic.history) == (3, [{BLUE: 100}]), output

        async with listening(blue.variant(jumps=False)) as url:
            status, output = await asyncio.to_thread(traffic.canary, *promotion(baseline, url))
        assert status == 0, output
        assert traffic.history == [{BLUE: 100}, {BLUE: 75, GREEN: 25}, {GREEN: 100}]
