"""Flags, the environment and the file give one config."""

import re
from pathlib import Path

import pytest
from pydantic import BaseModel

from serve.config import Launch, Limits, ModelConfig, Placement, Scale, ServerConfig
from serve.model.dialect import Dialect, Thinking
from serve.settings.checks import KEYS

HERE = Path(__file__).parent
SAMPLE = HERE / "callseal_v1.yaml"
TWO = "models: [{model: a, replicas: 2}, {model: b, jump: off}]"


def secret(value):
    return value.get_secret_value()


def test_a_file_of_the_first_version_opens_whole(settings):
    read = settings("--config", str(SAMPLE))
    config = read.config
    large, small = config.models
    assert (read.host, read.port, read.ray_address, read.verbose) == ("0.0.0.0", 9000, "auto", True)
    assert list(map(secret, config.api_keys)) == ["00123", "old-key"]
    assert secret(config.redis_url) == "redis://:password@redis:6379/0"
    assert config.store_directory == HERE / "automata"
    assert config.model_names == ("large", "default", "./small")
    assert (large.model, small.model) == ("org/large", str(HERE / "small"))
    assert (large.replicas, small.replicas) == (Scale(1, 4), Scale(2, 2))
    assert (large.tensor_parallel_size, small.tensor_parallel_size) == (4, 1)
    assert large.engine_flags == ("--max-model-len", "8192", "--enforce-eager")
    assert small.engine_flags == ("--max-model-len", "8192")
    assert list(dict(large.autoscaling).values()) == [16, 5, 900, 20]
    assert list(dict(small.autoscaling).values()) == [24, 5, 900, 20]
    assert (large.dialect, large.deployment, large.jump) == ("house", "Large", "auto")
    assert (small.dialect, small.jump, small.guess) == (None, "off", "off")
    assert [each.calibration.temperature("tool") for each in config.models] == [1, 2]
    assert (small.device, small.max_running, small.max_queued) == ("gpu", 128, 64)
    assert small.surge_percent == 50
    assert list(dict(small.placement).values()) == [4, {"engine": 1}, {"pool": "gpu"}]
    assert (config.ingress_replicas, config.grammar_replicas) == (Scale(2, 8), Scale(2, 2))
    assert (config.ingress_autoscaling.target, config.grammar_autoscaling.target) == (100, 2)
    assert (config.ingress_placement.cpus, config.grammar_placement.cpus) == (1, 2)
    assert (list(dict(config.health).values()), config.longest_drain) == ([2, 60], 120)
    assert config.limits == Limits(
        body_bytes=2**20, body_seconds=5, nesting=50, tools=128, choices=4, request_seconds=90
    )
    assert (config.truncation.default, config.truncation.never_close) == ("drop", ("delete_*",))
    assert (config.reasoning.reserve, config.reasoning.template_options) == (
        64,
        ("enable_thinking",),
    )
    house = ("house", "<call>", "", "\n", "", "</call>", "\n", (",", ":"))
    assert config.dialects == (Dialect(*house, thinking=Thinking("<think>", "</think>")),)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "  \r\n\r\n"])
def test_a_file_is_read_however_it_was_saved(settings, encoding, ending):
    text = "version: 1\nmodel: é\nlimits:\n  tools: 3\nengine_flags:\n  - --a\n"
    saved = text.replace("\n", ending).encode(encoding)
    assert settings(file=saved) == settings(file=text)


def test_flags_win_over_the_environment_and_that_over_the_file(settings):
    file = "model: m\nport: 1\nmax_queued: 1\nmax_running: 1\nlimits: {tools: 1, choices: 1}"
    variables = {"CALLSEAL_PORT": "2", "CALLSEAL_MAX_QUEUED": "2", "CALLSEAL_LIMITS__TOOLS": "2"}
    read = settings("--port=3", "--set", "limits.nesting=3", file=file, **variables)
    assert (read.port, read.config.models[0].max_queued, read.config.models[0].max_running) == (
        3,
        2,
        1,
    )
    assert read.config.limits == Limits(nesting=3, tools=2, choices=1)


def test_a_flag_wins_even_with_its_default_value(settings):
    read = settings("--port=8000", "--jump=auto", file="model: m\nport: 1\njump: off")
    assert (read.port, read.config.models[0].jump) == (8000, "auto")


def test_guards_and_engine_flags_add_up(settings):
    file = "model: m\nengine_flags: --a 'b c'\ntruncation: {never_close: rm}"
    config = settings("--never-close=pay", "--", "--d", "1", file=file).config
    assert (config.models[0].model, config.models[0].engine_flags) == (
        "m",
        ("--a", "b c", "--d", "1"),
    )
    assert config.truncation.never_close == ("rm", "pay")


def test_a_cut_call_is_finished_unless_the_operator_says_otherwise(settings):
    policy = settings(file="version: 1\nmodel: m").config.truncation
    assert (policy.default, policy.allowance, policy.always_close) == ("finish", 256, ())
    flags = ("--always-close=get_*", "--always-close=ls", "--never-close=get_key")
    policy = settings(*flags, file="model: m\ntruncation: {allowance: 0}").config.truncation
    closed = [name for name in ("get_time", "ls", "get_key", "rm") if policy.always_closes(name)]
    assert (closed, policy.allowance) == (["get_time", "ls"], 0)
    policy = settings(file="model: m", CALLSEAL_TRUNCATION__ALWAYS_CLOSE="a, b").config.truncation
    assert policy.always_close == ("a", "b")


def test_the_environment_alone_is_enough(settings):
    config = settings(
        CALLSEAL_MODELS="[{model: a}, b]",
        CALLSEAL_TRUNCATION__NEVER_CLOSE="rm, pay_*",
        CALLSEAL_API_KEY="[key]\n",
        CALLSEAL_MORE_API_KEYS="one,two\n",
        CALLSEAL_REDIS="",
    ).config
    assert (config.model_names, config.truncation.never_close) == (("a", "b"), ("rm", "pay_*"))
    assert (list(map(secret, config.api_keys)), config.redis_url) == (["[key]", "one", "two"], None)


def test_the_variables_that_kubernetes_makes_for_a_service_are_passed_over(settings):
    links = {"CALLSEAL_PORT": "tcp://10.0.0.1:80", "CALLSEAL_SERVICE_HOST": "10.0.0.1"}
    assert settings("m", CALLSEAL_REDIS_PORT="tcp://10.0.0.2:6379", **links) == settings("m")


def test_a_flag_applies_to_every_model(settings):
    models = settings("--replicas=3", file=TWO).config.models
    assert [model.replicas for model in models] == [Scale(3, 3)] * 2


@pytest.mark.parametrize(("named", "jump"), [("b", "off"), ("c", "auto")])
def test_a_model_on_the_command_line_is_served_alone(settings, named, jump):
    config = settings(named, file=TWO).config
    assert (config.model_names, config.models[0].jump) == ((named,), jump)


def test_paths_start_from_the_file_that_gives_them(settings, tmp_path):
    (tmp_path / "etc/weights").mkdir(parents=True)
    (tmp_path / "etc/c.yaml").write_text("model: weights\nstore_directory: a")
    config = settings(CALLSEAL_CONFIG="etc/c.yaml", CALLSEAL_STORE_DIRECTORY="b").config
    assert (config.models[0].model, config.models[0].served_names) == (
        str(tmp_path / "etc/weights"),
        ("weights",),
    )
    assert config.store_directory == tmp_path / "b"


def test_a_clusters_placement_does_not_hold_up_the_local_ray(settings):
    file = f"{TWO}\nplacement: {{cpus: 8}}\ningress_placement: {{resources: {{front: 1}}}}"
    config = settings(file=file).config
    for model in config.models:
        assert model.placement == config.ingress_placement == Placement()


def test_vllms_flag_still_names_the_model(settings):
    assert settings("m", "--", "--served-model-name", "a", "b").config.model_names == ("a", "b")


def test_the_manual_names_every_setting(pytestconfig):
    def fields(kind):
        for name, field in kind.model_fields.items():
            inner = field.annotation
            if isinstance(inner, type) and issubclass(inner, BaseModel) and name != "calibration":
                yield from fields(inner)
            yield name

    page = (pytestconfig.rootpath / "docs/configuration.md").read_text()
    named = {word for code in re.findall(r"`([^`\n]+)`", page) for word in code.split(".")}
    wanted = {*KEYS, *fields(ModelConfig), *fields(ServerConfig), *fields(Launch)} - {"on_cluster"}
    assert wanted - named == set()


def test_the_manuals_example_is_valid(settings, pytestconfig):
    page = (pytestconfig.rootpath / "docs/configuration.md").read_text()
    example = re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1]
    assert len(settings(file=example, CALLSEAL_API_KEY="k").config.models) == 2
