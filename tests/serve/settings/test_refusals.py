"""A bad setting is refused with its place and a way out, and no secret."""

import traceback

import pytest

from serve.errors import StartupError

BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
DIALECT = "name: d, before_name: a, before_arguments: b, after_arguments: c, closer: d"


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ("", "c.yaml holds no settings"),
        ("- model: m", "c.yaml holds no settings"),
        ("version: 1", "no model is named"),
        ("version: 2\nnovelty: 1", "has version 2, and this Callseal reads up to 1; upgrade"),
        ("version: one", "write `version: 1`"),
        ("applications: []", "give it to `serve deploy`"),
        (
            "model: m\nreplica: 2",
            "c.yaml, replica: there is no such setting; did you mean replicas",
        ),
        ("model: m\nmax-queued: 2", "did you mean max_queued"),
        ("model: m\non_cluster: true", "on_cluster: there is no such setting"),
        (
            "model: m\nlimits: {tool: 2}",
            "limits.tool: there is no such setting; did you mean tools",
        ),
        ("model: m\nport: 1\n\nport: 2", "c.yaml, line 4: port is also set on line 2"),
        ("model: m\nlimits:\n\ttools: 1", "line 3: found a tab; indent with spaces"),
        ("model: m\ntruncation: {never_close: [*_all]}", "begins with * in quotes"),
        ("model: m\nmax_running: true", "max_running: got 'true'; input should be a valid integer"),
        ("model: m\nmax_running: 0", "max_running: got '0'; input should be greater than 0"),
        ("model: m\ndrain_seconds: inf", "drain_seconds: got 'inf'"),
        ("model: m\nlimits: 3", "limits: got '3'; give a mapping"),
        ("model: [a, b]", "model: give one value"),
        ("model: m\nreplicas: 4:1", "replicas: got '4:1'; give the lower bound first"),
        ("model: m\nreplicas: {least: 0}", "replicas"),
        ("model: m\nreplicas: {fewest: 1}", "replicas"),
        ("model: m\nport: !!int x", "does not fit its !!tag"),
        ("model: m\nmodels: [a]", "give `model` or `models`, not both"),
        ("models: []", "at least one model"),
        ("models: [{replicas: 2}]", "models[0].model: this is required"),
        ("models: [a, {model: b, jump: no}]", "c.yaml, models[1].jump: got 'no'"),
        ("models: [{model: a, limits: {}}]", "models[0].limits: all models share this"),
        ("models: [a, a]", "two models are called 'a'"),
        ("models: [a, b.c, b-c]", "two deployments are called 'Replica-b-c'"),
        ("model: m\ndialects: [{name: d}]", "dialects[0].opener: this is required"),
        (f"model: m\ndialects: [{{{DIALECT}, between_calls: e, opener: ' '}}]", "white space"),
        ("model: m\ndialects: [{name: d, openr: x}]", "did you mean opener"),
        ("model: m\ncalibration: gone.json", "gone.json: No such file"),
        ("model: m\nengine_flags: [-tp, two]", "vLLM engine flags"),
        ("model: é".encode("latin-1"), "save it as UTF-8"),
        ("model: &m [*m]", "refers to itself"),
        pytest.param("[" * 5000, "nested too deeply", id="deep"),
        pytest.param(BOMB, "more than 100,000 values", id="aliases"),
    ],
)
def test_a_bad_file(settings, file, message):
    with pytest.raises(StartupError) as refusal:
        settings(file=file)
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("flags", "variables", "message"),
    [
        (["--config=gone.yaml"], {}, "cannot read gone.yaml"),
        (["--max-queued=0"], {"CALLSEAL_MAX_QUEUED": "1"}, "--max-queued: got '0'"),
        ([], {"CALLSEAL_MAX_QUEUED": "few"}, "CALLSEAL_MAX_QUEUED: got 'few'"),
        ([], {"CALLSEAL_LIMITS__TOOL": "1"}, "CALLSEAL_LIMITS__TOOL: there is no such setting"),
        (["--set", "limits.tools=x"], {}, "--set limits.tools: got 'x'"),
        (["--set", "limits"], {}, "KEY=VALUE"),
        (["--request-seconds=-1"], {}, "--request-seconds: got '-1.0'"),
        ([], {"CALLSEAL_REDIS": "redis:6379"}, "CALLSEAL_REDIS takes a URL"),
    ],
)
def test_a_bad_flag_or_variable(settings, flags, variables, message):
    with pytest.raises(StartupError) as refusal:
        settings("m", *flags, **variables)
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    "line",
    [
        "api_key SECRET",
        "api_key:SECRET",
        "api_key=SECRET: x",
        "apikey: SECRET",
        "api_key: *SECRET",
        "api_key: !SECRET",
        "api_key: !!int SECRET",
        "api_key: 'SECRET",
        "api_key: [SECRET]",
        "api_key: SECRET: x",
        "api_key: SECRET\napi_key: SECRET",
        "more_api_keys: [[SECRET]]",
        "redis_url: SECRET@host",
        "redis_url: redis://:SECRET/x@host:6379",
        "limits: {api_key:SECRET}",
    ],
)
def test_no_error_quotes_a_secret(settings, line):
    with pytest.raises(StartupError) as refusal:
        settings(file=f"model: m\n{line}\n")
    assert "SECRET" not in "".join(traceback.format_exception(refusal.value))


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1", "0"])
def test_listening_beyond_loopback_needs_a_key_or_the_flag(settings, host):
    for blank in ({}, {"CALLSEAL_API_KEY": " \n"}):
        with pytest.raises(StartupError, match="--allow-unauthenticated"):
            settings("m", "--host", host, **blank)
    assert settings("m", "--host", host, "--allow-unauthenticated").host == host
    assert settings("m", "--host", host, CALLSEAL_API_KEY="k").host == host


@pytest.mark.parametrize("host", ["127.0.0.1", "127.1.2.3", "::1", "localhost"])
def test_loopback_needs_neither(settings, host):
    assert settings("m", "--host", host).config.api_keys == ()


def test_a_blank_variable_does_not_erase_the_files_key(settings):
    (key,) = settings(file="model: m\napi_key: kept", CALLSEAL_API_KEY="\n").config.api_keys
    assert key.get_secret_value() == "kept"


def test_a_variable_that_is_no_setting_is_named(settings):
    unread = ["CALLSEAL_LIMIT__TOOLS", "CALLSEAL_NEVER_CLOSE", "CALLSEAL_REDIS_URL"]
    quiet = {"CALLSEAL_SERVICE_HOST": "10.0.0.1", "CALLSEAL_MAX_QUEUED": "1", "CALLSEAL_REDIS": ""}
    output = settings("m", **dict.fromkeys(unread, "x"), **quiet).output
    assert [line.split()[1] for line in output.splitlines()] == unread
