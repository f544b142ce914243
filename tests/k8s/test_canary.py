"""However the procedure ends short of a promotion, the old deployment has all the traffic."""

import signal
import threading

import pytest
from typer.testing import CliRunner

from serve.cli.main import app
from tests.k8s.traffic import BLUE, GREEN, promotion
from tests.loadtest.labelled_model import right_answer
from tests.loadtest.mock_endpoint import Answer, MockEndpoint

ALL_BLUE, SPLIT, ALL_GREEN = {BLUE: 100}, {BLUE: 75, GREEN: 25}, {GREEN: 100}


@pytest.fixture
def green():
    with MockEndpoint() as endpoint:
        endpoint.answer = right_answer
        yield endpoint
        endpoint.shutdown()


@pytest.fixture
def promote(green, tmp_path):
    baseline = tmp_path / "baseline.json"
    record = ["bench", "accuracy", "--url", green.url, "--limit=2", "--save", str(baseline)]
    assert CliRunner().invoke(app, record).exit_code == 0
    return lambda *flags: promotion(baseline, green.url, *flags)


@pytest.mark.parametrize(
    ("at", "answer", "status", "history"),
    [
        (ALL_GREEN, Answer(content="No."), 3, [ALL_BLUE, SPLIT, ALL_GREEN, ALL_BLUE]),
        (SPLIT, Answer(status=500), 1, [ALL_BLUE, SPLIT, ALL_BLUE]),
    ],
    ids=["worse under all the traffic", "failing under some"],
)
def test_a_gate_that_does_not_pass_rolls_back(traffic, green, promote, at, answer, status, history):
    green.answer = lambda body: answer if traffic.weights == at else right_answer(body)
    exited, output = traffic.canary(*promote())
    assert (exited, traffic.history) == (status, history), output


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP])
def test_a_signal_during_a_hold_rolls_back(traffic, promote, number):
    process = traffic.start(*promote("--hold=3600"))
    assert any("Holding" in line for line in process.stdout)
    assert traffic.weights == SPLIT
    process.send_signal(number)
    assert (process.wait(120), traffic.weights) == (1, ALL_BLUE)


def test_a_signal_during_a_gate_rolls_back(traffic, green, promote):
    over = threading.Event()

    def answer(body):
        if traffic.weights == SPLIT:
            process.terminate()
            over.wait(120)
        return right_answer(body)

    green.answer = answer
    process = traffic.start(*promote())
    process.communicate(timeout=300)
    over.set()
    assert (process.returncode, traffic.history) == (1, [ALL_BLUE, SPLIT, ALL_BLUE])


def test_a_rollback_from_elsewhere_is_not_undone(traffic, green, promote):
    def answer(body):
        if traffic.weights == SPLIT:
            traffic.shift(ALL_BLUE)
        return right_answer(body)

    green.answer = answer
    status, output = traffic.canary(*promote())
    assert (status, traffic.weights) == (1, ALL_BLUE)
    assert "someone else has changed" in output
    assert ALL_GREEN not in traffic.history


def test_a_split_that_the_gateway_refuses_is_taken_back(traffic, promote):
    traffic.refuses = lambda weights: GREEN in weights
    status, output = traffic.canary(*promote("--wait=5"))
    assert (status, traffic.weights) == (1, ALL_BLUE)
    assert "refused by its gateway: no such Service" in output


def test_a_deployment_that_is_not_ready_gets_no_traffic(traffic, promote):
    traffic.set_ready(GREEN, False)
    for command in promote("--wait=0"), ("rollback", GREEN, "--wait=0"):
        status, output = traffic.canary(*command)
        assert (status, traffic.weights) == (1, ALL_BLUE)
        assert f"{GREEN} is not Ready" in output


def test_a_comparison_that_ends_well_with_no_verdict_is_no_pass(traffic, promote):
    status, output = traffic.canary(*promote(), "--help")
    assert (status, traffic.history) == (1, [ALL_BLUE])
    assert "gave no verdict" in output


@pytest.mark.parametrize("steps", ["5,50", "50,5,100", "0,100"])
def test_steps_must_rise_to_all_the_traffic(traffic, promote, steps):
    status, output = traffic.canary(*promote(f"--steps={steps}"))
    assert (status, traffic.weights) == (1, ALL_BLUE)
    assert output.startswith("callseal: --steps")


def test_rollback_needs_no_gate(traffic):
    traffic.shift(SPLIT)
    assert (traffic.canary("rollback", BLUE)[0], traffic.weights) == (0, ALL_BLUE)
