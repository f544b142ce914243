"""One watched run of local mode, on a model without a tool template, without jumps."""

import json
import signal
import subprocess
import sys

import httpx
import pytest

from loadtest.burst.load_shape import total
from tests.support.chat import WEATHER, assert_executable, user
from tests.support.stack import serving, started
from tests.support.streams import Stream, until
from tests.support.watched_network import GATEWAY

pytestmark = pytest.mark.stack

UNSHARE = ["unshare", "--map-root-user", "--net"]


@pytest.fixture(scope="module")
def report(random_model_without_tools, tmp_path_factory, pytestconfig):
    if subprocess.run([*UNSHARE, "true"], check=False).returncode:
        pytest.skip("this machine does not allow network namespaces")
    folder = tmp_path_factory.mktemp("watched")
    script = [sys.executable, "-m", "tests.support.watched_network"]
    command = [*UNSHARE, *script, random_model_without_tools, folder]
    subprocess.run(command, check=True, cwd=pytestconfig.rootpath, timeout=900)
    return json.loads((folder / "report.json").read_text())


def test_it_calls_nobody(report):
    assert report["destinations"] == [f"{GATEWAY}:9"], "only the test's own packet may be seen"


def test_whatever_listens_beyond_loopback_wants_rays_token(report):
    assert set(report["exposed"].values()) <= {"UNAUTHENTICATED"}, report["exposed"]


def test_a_model_without_a_tool_template_has_the_same_guarantee(report):
    assert "generic dialect" in report["log"]
    for reply in report["replies"]:
        assert_executable(reply["choices"][0], [WEATHER])


def test_vllms_own_metrics_count_its_work(report):
    assert total(report["metrics"], "vllm:prompt_tokens_total") > sum(
        reply["usage"]["prompt_tokens"] for reply in report["replies"]
    )
    assert total(report["metrics"], "vllm:kv_cache_usage_perc") == 0


def test_sigterm_leaves_no_process(report):
    assert (report["exit_status"], report["left_behind"]) == (0, [])


def test_stopping_while_the_model_loads_leaves_no_process(random_model, tmp_path):
    with started(random_model, tmp_path) as stack:
        stack.wait_until(lambda: stack.named("EngineCore"))
        assert stack.stop(signal.SIGTERM) == 0
        assert stack.processes() == []


async def test_sigterm_turns_new_requests_away_and_finishes_the_rest(random_model, tmp_path):
    with serving(random_model, tmp_path) as stack:
        (engine,) = stack.named("EngineCore")
        engine.suspend()
        try:
            body = {"tools": [WEATHER], "tool_choice": "required", "max_tokens": 8}
            stream = Stream(stack.url, messages=user("Hi"), on_truncation="close", **body)
            await until(lambda: stream.status)
            stack.process.terminate()
            await until(lambda: stack.named("callseal:Stopping"))
            await until(lambda: httpx.get(f"{stack.url}/v1/models").status_code == 503)
        finally:
            engine.resume()
        await stream.task
        assert_executable(stream.reply["choices"][0], [WEATHER])
        assert stack.process.wait(timeout=120) == 0
        assert "Traceback" not in stack.log.read_text()


def test_an_engine_that_cannot_start_says_why(random_model, tmp_path):
    with started(random_model, tmp_path, "--", "--no-such-flag") as stack:
        assert stack.process.wait(timeout=300) == 1
        assert "unrecognized arguments: --no-such-flag" in stack.log.read_text()
        assert "Traceback" not in stack.log.read_text()
        assert stack.processes() == []
