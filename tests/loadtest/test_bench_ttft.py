"""The whole command, with Locust in its own process."""

import json
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import httpx
import pytest
from typer.testing import CliRunner

from loadtest.ttft.plan import Mix, Scenario, Workload
from loadtest.ttft.report import report
from loadtest.ttft.run import TtftRun
from loadtest.ttft.samples import Sample
from serve.cli.main import app
from tests.loadtest.caching_model import CachingModel

QUICK = ("--pause", 0, "--uncached-requests", 0, "--modes", "named", "--tools", 1)


def test_every_mode_and_mix_is_measured_and_reported(mock, bench):
    mock.answer, mock.api_key = CachingModel(), "sesame"
    result = bench(
        *("ttft", "--tools", "1,3", "--mixes", "cold,warm,subsets,tight", "--pause", 0),
        *("--requests", 2, "--uncached-requests", 1, "--api-key", "sesame"),
        *("--extra-body", '{"temperature": 1}', "--json", "ours.json", "--html", "ours.html"),
    )

    assert result.exit_code == 0, result.stderr
    text = Path("ours.json").read_text()
    run = json.loads(text)
    assert len(run["samples"]) == (2 * 2 * 4 + 3) * (2 + 1)
    assert len(run["comparisons"]) == 5 * 2
    for sample in run["samples"]:
        assert sample["fault"] is None
        assert sample["first_output"] < sample["ttft"] <= sample["total"]
        assert sample["ttft"] <= sample["first_argument"] <= sample["total"]
    assert {request["temperature"] for request in mock.requests} == {1}
    assert "required, 3 tools" in result.stdout
    assert "warning" not in result.stdout
    assert Path("ours.html").read_text().count("<img") == 3
    assert "sesame" not in text
    assert "gevent" not in sys.modules


def tool(name, **properties):
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    return {"type": "function", "function": {"name": name, "parameters": parameters}}


def test_the_model_is_asked_for_a_tool_of_the_file_that_has_a_free_value(mock, bench):
    mock.answer = CachingModel()
    tools = [tool("lock", on={"type": "boolean"}), tool("say", text={"type": "string"}), tool("go")]
    Path("tools.json").write_text(json.dumps(tools, indent=1), encoding="utf-8-sig", newline="\r\n")
    flags = ("--tools-file", "tools.json", "--tools", 3, "--requests", 1, "--json", "run.json")
    assert bench("ttft", *QUICK, *flags).exit_code == 0
    run = TtftRun.read(Path("run.json"))
    assert [sample.tool for sample in run.samples] == ["say", "say"]
    assert len(run.comparisons) == 1


@pytest.mark.parametrize(
    ("tools", "message"),
    [
        ([tool("a")], "has 1 of 2 tools"),
        ([tool("a"), tool("a")], "'a' is used twice"),
        ([tool("a"), tool("b", n={"type": "float"})], "not a JSON Schema"),
    ],
)
def test_a_file_of_tools_that_cannot_be_measured_is_refused(bench, tools, message):
    Path("tools.json").write_text(json.dumps(tools))
    result = bench("ttft", "--tools-file", "tools.json", "--tools", 2)
    assert result.exit_code == 1
    assert message in result.stderr


def test_users_run_at_once_and_none_is_cut_off_at_the_end(mock, bench):
    model, together = CachingModel(), threading.Barrier(3, timeout=20)

    def answer(body):
        if body["max_tokens"] == 1:
            together.wait()
        return model(body)

    mock.answer = answer
    result = bench("ttft", *QUICK, "--users", 3, "--requests", 3, "--json", "run.json")
    assert result.exit_code == 0, result.stderr
    assert len(TtftRun.read(Path("run.json")).samples) == 6


def test_the_time_limit_ends_a_run_and_keeps_its_samples(mock, bench):
    mock.answer = CachingModel()
    flags = ("--pause", 0.1, "--requests", 1000, "--max-seconds", 3, "--json", "run.json")
    result = bench("ttft", *QUICK, *flags)
    assert result.exit_code == 1
    run = TtftRun.read(Path("run.json"))
    assert "--max-seconds" in run.stopped_early
    assert 0 < len(run.samples) < 2000


def test_a_run_is_started_from_the_web_page_and_reported_when_the_command_is_ended(mock, tmp_path):
    mock.answer = CachingModel()
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    flags = (*QUICK, "--requests", 2, "--web", "--web-port", port, "--json", tmp_path / "run.json")
    start = [sys.executable, "-c", "from serve.cli.main import main; main()"]
    command = [*start, "bench", "ttft", "--url", mock.url, *map(str, flags)]
    patient = httpx.HTTPTransport(retries=7)
    with (
        subprocess.Popen(command) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", transport=patient) as page,
    ):
        try:
            page.post("/swarm", data={"user_count": 1, "spawn_rate": 1}).raise_for_status()
            for _ in range(300):
                stats = page.get("/stats/requests").json()
                rows = {(row["method"], row["name"]): row["num_requests"] for row in stats["stats"]}
                if stats["state"] == "stopped":
                    break
                time.sleep(0.1)
        finally:
            process.terminate()

    assert rows["TTFT", "named, 1 tool, cold"] == rows["total", "named, 1 tool, warm"] == 2
    assert process.returncode == 0
    assert len(TtftRun.read(tmp_path / "run.json").samples) == 4


def test_an_earlier_run_stands_beside_this_one():
    def run(label, warm, cold, **workload):
        scenario = Scenario(mode="named", tools=10, prefix_cached=True)
        times = [(Mix.WARM, t) for t in warm] + [(Mix.COLD, t) for t in cold]
        samples = [Sample(scenario=scenario, mix=mix, ttft=t, total=t) for mix, t in times]
        names = {"label": label, "url": "", "model": ""}
        return TtftRun(**names, workload=Workload(**workload), samples=samples)

    found = report([run("ours", [1, 1, 1], [1, 1.1, 2.1]), run("peer", [2], [4], users=8)])
    assert [row[1:-2] for row in found.tables[0].rows] == [
        ["ours", "3+3", "1,000", "1,100", "1.10×", "1,000", "2,000", "2.00×", "+100", ""],
        ["peer", "1+1", "2,000", "4,000", "2.00×", "2,000", "4,000", "2.00×", "+2,000", "5.0%"],
    ]
    assert "peer ran with other settings than ours: users 8, not 1" in found.warnings


def test_a_saved_run_without_ttft_shows_what_cold_adds_to_first_output_and_total(tmp_path):
    scenario = Scenario(mode="named", tools=1, prefix_cached=True)
    samples = [
        Sample(scenario=scenario, mix=Mix.WARM, first_output=0.1, total=1),
        Sample(scenario=scenario, mix=Mix.COLD, first_output=0.125, total=1.5),
    ]
    saved, page = tmp_path / "run.json", tmp_path / "run.html"
    TtftRun(label="ours", url="", model="", workload=Workload(), samples=samples).write(saved)

    def first_row(*flags):
        result = CliRunner().invoke(app, ["bench", "ttft", "--from", *map(str, (saved, *flags))])
        assert result.exit_code == 0, result.stderr
        return next(line for line in result.stdout.splitlines() if "0+0" in line).split()[3:]

    assert first_row("--html", page) == ["0+0", *"–" * 7, "+25", "+500"]
    assert "added to first output" in page.read_text()
    assert first_row("--against", saved, "--label", "new") == ["new", *first_row()]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--tools", "1,many"], "--tools 'many'"),
        (["--tools", "0"], "--tools '0'"),
        (["--modes", "auto"], "'required', 'named' or 'format'"),
        (["--extra-body", "[1]"], "--extra-body '[1]'"),
        (["--extra-body", '{"top_p": NaN}'], "JSON has no NaN"),
        (["--from", "run.json"], "give either --url"),
        (["--requests", 0, "--uncached-requests", 0], "nothing to send"),
    ],
)
def test_a_bad_option_gets_one_line_before_any_request(mock, bench, flags, message):
    result = bench("ttft", *flags)
    assert result.exit_code == 1
    (line,) = result.stderr.splitlines()
    assert message in line
    assert not mock.requests
