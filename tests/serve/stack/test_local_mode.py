"""One watched run of local mode, on a model without a tool template, without jumps."""

import json
import signal
import subprocess
import sys

import pytest

from tests.support.chat import WEATHER, assert_executable
from tests.support.stack import started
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


def test_sigterm_leaves_no_process(report):
    assert (report["exit_status"], report["left_behind"]) == (0, [])


def test_stopping_while_the_model_loads_leaves_no_process(random_model, tmp_path):
    with started(random_model, tmp_path) as stack:
        stack.wait_until(lambda: stack.named("EngineCore"))
        assert stack.stop(signal.SIGTERM) == 0
        assert stack.processes() == []


def test_an_engine_that_cannot_start_says_why(random_model, tmp_path):
    with started(random_model, tmp_path, "--", "--no-such-flag") as stack:
        assert stack.process.wait(timeout=300) == 1
        assert "unrecognized arguments: --no-such-flag" in stack.log.read_text()
        assert "Traceback" not in stack.log.read_text()
        assert stack.processes() == []
