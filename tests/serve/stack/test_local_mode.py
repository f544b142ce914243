"""How local mode starts and stops. The watched run is on a model without a tool template."""

import json
import signal
import subprocess
import sys

import httpx
import pytest

from loadtest.burst.load_shape import total
from tests.support.chat import CLOSE, WEATHER, assert_executable, essence, named, user
from tests.support.machine import lacks
from tests.support.processes import is_alive
from tests.support.stack import serving, started
from tests.support.streams import Stream, until
from tests.support.watched_network import GATEWAY

pytestmark = pytest.mark.stack

UNSHARE = ["unshare", "--map-root-user", "--net"]
BODY = {"messages": user("Hi"), "tools": [WEATHER], "tool_choice": named(WEATHER), "max_tokens": 6}
# Asking for logprobs makes the reply wait for its automaton. Without them, it is guessed at.
MASKED = BODY | {"temperature": 0, "logprobs": True, "extra_body": CLOSE}
SCORED = BODY | {"temperature": 0, "extra_body": CLOSE | {"choice_logprobs": True}}


@pytest.fixture(scope="module")
def report(random_model_without_tools, tmp_path_factory, pytestconfig):
    if subprocess.run([*UNSHARE, "true"], check=False).returncode:
        lacks("network namespaces")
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


@pytest.fixture(scope="module")
def plain(random_model, tmp_path_factory):
    with serving(random_model, tmp_path_factory.mktemp("plain"), "--", "--dtype=float32") as stack:
        yield stack


@pytest.fixture(scope="module")
def alone(plain):
    """Replies of one worker, whose automata are now in its store."""
    replies = [plain.buffered(**MASKED), plain.buffered(**SCORED)]
    plain.wait_until(lambda: plain.metric("callseal_grammar_compiles_total") == 2)
    return replies


@pytest.mark.usefixtures("alone")
async def test_sigterm_turns_new_requests_away_and_finishes_the_rest(plain):
    """It ends the module's server."""
    (engine,) = plain.named("EngineCore")
    engine.suspend()
    try:
        body = {"tools": [WEATHER], "tool_choice": "required", "max_tokens": 8}
        stream = Stream(plain.url, messages=user("Hi"), on_truncation="close", **body)
        await until(lambda: stream.status)
        plain.process.terminate()
        await until(lambda: plain.named("callseal:Stopping"))
        await until(lambda: httpx.get(f"{plain.url}/v1/models").status_code == 503)
    finally:
        engine.resume()
    await stream.task
    assert_executable(stream.reply["choices"][0], [WEATHER])
    assert plain.process.wait(timeout=120) == 0
    assert not is_alive(engine.pid)
    assert "Traceback" not in plain.log.read_text()


def test_two_workers_are_served_by_the_store_that_one_has_filled(plain, alone, tmp_path):
    plain.stop()
    flags = ["--tensor-parallel-size=2", "--", "--dtype=float32"]
    same_store = {"XDG_CACHE_HOME": str(plain.cache)}
    with serving(plain.model, tmp_path, *flags, variables=same_store) as stack:
        assert len(stack.named("VLLM::Worker_TP")) == 2
        split = [stack.buffered(**MASKED), stack.buffered(**SCORED)]
        stack.wait_until(lambda: stack.metric('callseal_grammar_hits_total{tier="store"}') == 2)
        assert stack.metric("callseal_grammar_compiles_total") == 0

        # As systemd stops a service. Ray dies first, so nothing can be drained.
        assert stack.stop(signal.SIGTERM, group=True) == 0
        assert stack.processes() == []

    assert_executable(split[0]["choices"][0], [WEATHER])
    assert list(map(essence, split)) == list(map(essence, alone))
    masses = [
        [r["probed_mass"] for r in replies[1]["choices"][0]["choice_logprobs"]]
        for replies in (alone, split)
    ]
    assert masses[1] == pytest.approx(masses[0], rel=0.01)


def test_an_engine_that_cannot_start_says_why(random_model, tmp_path):
    with started(random_model, tmp_path, "--", "--no-such-flag") as stack:
        assert stack.process.wait(timeout=300) == 1
        assert "unrecognized arguments: --no-such-flag" in stack.log.read_text()
        assert "Traceback" not in stack.log.read_text()
        assert stack.processes() == []


SIGNALS_ITS_GROUP = """
import os, signal, time
from serve.launch.local import end_descendants, local_ray, ray_has_died

with local_ray(verbose=False):
    before = ray_has_died()
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    os.killpg(0, signal.SIGTERM)
    after = any(ray_has_died() or time.sleep(0.1) for _ in range(100))
    print(before, after, flush=True)
    end_descendants()
    os._exit(0)
"""


def test_a_ray_that_a_signal_has_stopped_is_known_to_be_dead():
    command = [sys.executable, "-c", SIGNALS_ITS_GROUP]
    done = subprocess.run(command, capture_output=True, text=True, start_new_session=True)
    assert done.stdout.split()[-2:] == ["False", "True"], done.stderr
