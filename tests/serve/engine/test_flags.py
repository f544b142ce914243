"""Callseal's reading of the engine flags, beside that of vLLM's own parser."""

import shlex
import subprocess
import sys

import pytest

from serve.engine.flags import EngineFlags, read_flags
from serve.errors import StartupError

NAMES = {"revision": "v2", "served_model_name": "a", "distributed_executor_backend": "mp"}
VALUES = NAMES | {field: "4" for field in EngineFlags._fields if field not in NAMES}
# With each of these, an engine has workers that are not its replica's to start.
OUTSIDE = {
    "nnodes": "2",
    "data_parallel_size_local": "2",
    "data_parallel_rank": "0",
    "data_parallel_backend": "ray",
    "data_parallel_external_lb": None,
    "data_parallel_hybrid_lb": None,
    "data_parallel_multi_port_external_lb": None,
}


class Rejected(Exception):
    pass


@pytest.fixture(scope="module")
def vllm():
    from vllm.engine.arg_utils import AsyncEngineArgs
    from vllm.utils.argparse_utils import FlexibleArgumentParser

    class Parser(FlexibleArgumentParser):
        def error(self, message):
            raise Rejected(message)

    return AsyncEngineArgs.add_cli_args(Parser())


def assert_same(vllm, flags):
    theirs, ours = vllm.parse_args(["--tensor-parallel-size=3", *flags]), read_flags(flags)
    ours = ours._replace(tensor_parallel_size=ours.tensor_parallel_size or 3)
    assert ours._asdict() == {field: getattr(theirs, field) for field in ours._fields}, flags


def spellings(vllm, field, value):
    """Every beginning of each of a flag's names that vLLM takes for that flag."""
    (action,) = (each for each in vllm._actions if each.dest == field)
    names = [name for name in action.option_strings if not name.startswith("--no-")]
    names += ["--" + name[2:].replace("-", "_") for name in names if name.startswith("--")]
    for start in sorted({name[:end] for name in names for end in range(2, len(name) + 1)}):
        forms = [[start, value], [f"{start}={value}"], [start + value]] if value else [[start]]
        for flags in forms:
            try:
                if getattr(vllm.parse_args(flags), field) != action.default:
                    yield flags
            except Rejected:
                continue


@pytest.mark.parametrize("field", VALUES)
def test_every_spelling_that_vllm_takes_is_read_alike(vllm, field):
    found = list(spellings(vllm, field, VALUES[field]))
    assert len(found) >= 4
    for flags in found:
        assert_same(vllm, flags)


@pytest.mark.parametrize("field", OUTSIDE)
def test_every_spelling_of_a_flag_that_needs_outside_workers_is_refused(vllm, field):
    found = list(spellings(vllm, field, OUTSIDE[field]))
    assert len(found) >= 4
    for flags in found:
        with pytest.raises(StartupError, match=f"--{field.replace('_', '-')} .*cannot be used"):
            read_flags(flags)


def test_no_other_flag_of_vllms_is_taken_for_one_that_is_read(vllm):
    others = [each for each in vllm._actions if each.dest not in VALUES | OUTSIDE]
    assert len(others) > 100
    for name in (name for each in others for name in each.option_strings):
        assert read_flags([name, "7"]) == read_flags([]), name


@pytest.mark.parametrize(
    "line",
    [
        "-tp 2 --tensor-parallel 4",
        "--tensor-parallel 4 -tp=2 -pp 2 -dp 2 -dpl 2 -dpb mp --nnodes 1",
        "--served-model-name a_b c --revision=x_y --served c d",
        """--served-model-name a '--hf-overrides={"b": 1}' -tp 2""",
        """--served-model-name a '-cc={"mode": 0}'""",
        "--served-model-name a -O3 -cc.mode=0 --speculative-config.method ngram -pp 2",
        "'--served-model-name=a b' --seed -1 --no-data-parallel-external-lb",
        "--config-format hf -dcp 2 -dpp 5000",
    ],
)
def test_whole_command_lines_are_read_alike(vllm, line):
    assert_same(vllm, shlex.split(line))


def test_an_abbreviated_size_is_counted():
    assert read_flags(["--tensor-parallel", "4", "--pipe=2"]).workers(1) == 8


def test_a_file_of_flags_which_vllm_would_read_is_refused(vllm, tmp_path):
    (tmp_path / "flags.yaml").write_text("tensor-parallel-size: 4")
    flags = ["--config", str(tmp_path / "flags.yaml")]
    assert vllm.parse_args(flags).tensor_parallel_size == 4
    with pytest.raises(StartupError, match=r"--config cannot be used.*`engine_flags`"):
        read_flags(flags)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("-tp 0", "a count of 1 or more"),
        ("--pipeline-parallel two", "a count of 1 or more"),
        ("--distributed-exec external_launcher", "external_launcher cannot be used"),
    ],
)
def test_flags_that_give_no_count_of_workers_are_refused(line, cause):
    with pytest.raises(StartupError, match=cause):
        read_flags(line.split())


def test_flags_are_read_without_vllm():
    program = (
        "import sys; sys.modules['vllm'] = sys.modules['torch'] = None; "
        "from serve.engine.flags import read_flags; print(read_flags(['--tensor', '4']).workers(1))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "4\n"
