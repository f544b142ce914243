"""A command line that was written for `vllm serve`."""

import argparse
import re
import shlex

import pytest

from serve.config import Cors, Scale
from serve.errors import StartupError
from serve.settings.vllm_front_end import FLAGS, OF_THE_ENGINE_TOO

GONE_FROM_VLLM = {"--disable-log-requests"}


def keys(config):
    return [key.get_secret_value() for key in config.api_keys]


@pytest.fixture(scope="module")
def vllms_flags():
    """Every spelling of each, as those of its server and those of its engine."""
    from vllm.engine.arg_utils import AsyncEngineArgs
    from vllm.entrypoints.launchers.cli_args import make_arg_parser
    from vllm.utils.argparse_utils import FlexibleArgumentParser

    every = make_arg_parser(FlexibleArgumentParser())._option_string_actions
    engine = AsyncEngineArgs.add_cli_args(FlexibleArgumentParser())._option_string_actions
    server = {name: every[name] for name in every.keys() - engine.keys() - {"--config"}}
    return server, {name: engine[name] for name in engine.keys() - {"-h", "--help"}}


def test_each_flag_of_vllms_server_has_a_rule_and_takes_what_it_takes_there(vllms_flags):
    server, engine = vllms_flags
    ruled = {name for name in server if name.startswith("--") and not name.startswith("--no-")}
    assert ruled == FLAGS.keys() - engine.keys() - GONE_FROM_VLLM
    assert FLAGS.keys() & engine.keys() == OF_THE_ENGINE_TOO | {"--reasoning-parser"}
    for name in FLAGS.keys() - GONE_FROM_VLLM:
        flag, action = FLAGS[name], (server | engine)[name]
        assert flag.takes == {0: "nothing", None: "one", "+": "many"}[action.nargs], name
        assert flag.default is None or flag.default == str(action.default), name


def test_each_flag_without_a_setting_is_inert_or_refused_and_says_why(settings, vllms_flags):
    plain = settings("m").config
    for name, action in vllms_flags[0].items():
        flag = next(FLAGS[each] for each in action.option_strings if each in FLAGS)
        words = ["m", name] if action.nargs == 0 else ["m", name, "7"]
        if flag.kind == "refused" and not name.startswith("--no-"):
            with pytest.raises(
                StartupError, match=re.escape(f"{name} cannot be used: {flag.says}")
            ):
                settings(*words)
        elif flag.kind != "mapped":
            read = settings(*words)
            assert (read.config, read.output) == (plain, f"{name} has no effect: {flag.says}.\n")


def test_each_flag_of_vllms_engine_reaches_the_engine(settings, vllms_flags, monkeypatch):
    monkeypatch.setattr("serve.engine.flags._refuse_outside_workers", lambda *_: None)
    words = []
    for name, action in sorted(vllms_flags[1].items()):
        if not FLAGS.keys() & action.option_strings and name != "--tensor-parallel-size":
            words += [name] if action.nargs == 0 else [name, "1"]
    assert len(words) > 400
    assert settings("m", *words).config.models[0].engine_flags == tuple(words)


def test_a_whole_command(settings, tmp_path):
    (tmp_path / "t.jinja").write_bytes("\ufeff{{ messages }}\r\né".encode())
    command = """org/m --host 0.0.0.0 --port=9000 --served-model-name a b --api-key k1 k2 -tp 2
        --enable_auto_tool_choice --tool-call-parser hermes --reasoning-parser=qwen3 -asc 3
        --chat-template t.jinja --default-chat-template-kwargs '{"enable_thinking": false, "n": 2}'
        --allowed-origins '["https://app.example.com"]' --allowed-methods '["POST"]'
        --allowed-headers '["authorization"]' --allow-credentials --max-model-len 8k
        --otlp-traces-endpoint grpc://collector:4317 --response-role assistant --replicas 2"""
    read = settings(*shlex.split(command))
    config = read.config
    assert (read.host, read.port, keys(config)) == ("0.0.0.0", 9000, ["k1", "k2"])
    assert (config.models[0].model, config.model_names) == ("org/m", ("a", "b"))
    assert (
        " ".join(config.models[0].engine_flags)
        == "--served-model-name a b -tp 2 --max-model-len 8k"
    )
    assert (config.ingress_replicas, config.models[0].replicas) == (Scale(3, 3), Scale(2, 2))
    assert config.models[0].chat_template == "{{ messages }}\né"
    assert config.models[0].template_defaults == {"enable_thinking": False, "n": 2}
    assert config.otlp_traces_endpoint == "grpc://collector:4317"
    assert config.cors == Cors(
        origins=["https://app.example.com"],
        methods=["POST"],
        headers=["authorization"],
        credentials=True,
    )
    assert read.output.count("has no effect") == 4


@pytest.mark.parametrize(
    ("command", "wanted"),
    [
        ("--api-key k m", ["k"]),
        ("--port 1 m --api-key k l", ["k", "l"]),
        ("--api-key k l --model m", ["k", "l"]),
        ("m -- --api-key k l", ["k", "l"]),
    ],
)
def test_a_key_is_never_taken_for_the_model_nor_the_model_for_a_key(settings, command, wanted):
    config = settings(*command.split()).config
    assert (config.models[0].model, keys(config), config.models[0].engine_flags) == (
        "m",
        wanted,
        (),
    )


def test_vllms_variable_guards_a_server_that_has_no_other_key(settings):
    assert keys(settings("m", VLLM_API_KEY="theirs").config) == ["theirs"]
    assert keys(settings("m", VLLM_API_KEY="theirs", CALLSEAL_API_KEY="ours").config) == ["ours"]


def test_one_template_variable_may_be_given_by_its_dotted_name(settings):
    config = settings("m", "--default-chat-template-kwargs.enable_thinking=false").config
    assert config.models[0].template_defaults == {"enable_thinking": False}


def test_vllms_config_file_is_read_and_the_command_line_wins(settings):
    file = """model: m\nport: 1\nmax-model-len: 99\nenforce-eager: false\napi-key: [k, l]
enable-auto-tool-choice: true\nheadless: false\nallowed-origins: ["*"]\nhf-overrides: {a: 1}"""
    read = settings("--port", "2", file=file)
    config = read.config
    assert (config.models[0].model, read.port, keys(config)) == ("m", 2, ["k", "l"])
    assert config.cors.origins == ("*",)
    engine = ("--max-model-len=99", "--no-enforce-eager", '--hf-overrides={"a": 1}')
    assert config.models[0].engine_flags == engine


def test_a_switch_that_is_off_in_vllms_file_gives_only_flags_that_vllm_has(settings, vllms_flags):
    engine = vllms_flags[1]
    switches = [name for name, action in engine.items() if action.nargs == 0 and name[:2] == "--"]
    file = "".join(f"{name[2:]}: false\n" for name in switches if not name.startswith("--no-"))
    given = settings("m", file=file).config.models[0].engine_flags
    assert len(given) > 30
    assert all(isinstance(engine[name], argparse.BooleanOptionalAction) for name in given)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("m --replica 2", "there is no flag --replica; did you mean --replicas?"),
        ("m --model n", "both m and --model n name the model"),
        ("m --tool-call-parser", "--tool-call-parser needs a value"),
        ("m --allowed-origins https://a.example", "give JSON such as"),
        ("""m --allowed-origins '["https://a.example/"]'""", "--allowed-origins: got"),
        ("m --otlp-traces-endpoint collector", "--otlp-traces-endpoint: got 'collector'"),
        ("m --chat-template gone.jinja", "--chat-template: cannot read"),
        ("m --default-chat-template-kwargs []", "give JSON such as"),
        ("m --set engine_flags=--api-key=k", "--api-key is not for the engine; set `api_key`"),
        ("--dtype float32 m", "give MODEL first"),
    ],
)
def test_a_bad_command(settings, command, message):
    with pytest.raises(StartupError, match=re.escape(message)):
        settings(*shlex.split(command))


def test_the_manuals_two_commands_start_the_same_server(settings, pytestconfig):
    page = (pytestconfig.rootpath / "docs/from-vllm.md").read_text().replace("\\\n", "")
    theirs, ours = re.findall(r"^(?:vllm|callseal) serve (.*)", page, re.MULTILINE)
    assert settings(*shlex.split(theirs)).config == settings(*shlex.split(ours)).config
