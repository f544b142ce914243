import pytest

from tests.support.adapters import lora_modules
from tests.support.collector import collecting_grpc
from tests.support.models import GRANITE
from tests.support.stack import CONTEXT, serving


@pytest.fixture(scope="module")
def collector():
    with collecting_grpc() as collector:
        yield collector


@pytest.fixture(scope="module")
def random_stack(random_model, collector, tmp_path_factory):
    """It closes cut calls, since this model seldom finishes one. The rest is as for vLLM."""
    folder = tmp_path_factory.mktemp("stack")
    for name in ("serve.py", "loadtest.py"):  # The server starts in this folder.
        (folder / name).write_text("raise SystemExit('a file of the user was imported')")
    flags = ["--on-truncation=close", "--never-close", "delete_*"]
    flags += ["--enable-auto-tool-choice", "--tool-call-parser", "granite4", "--dtype", "float32"]
    flags += ["--max-num-seqs=2", "--max-num-batched-tokens=1024", f"--max-model-len={CONTEXT}"]
    flags += ["--otlp-traces-endpoint", collector.endpoint, *lora_modules(random_model, folder)]
    with serving(random_model, folder, *flags) as stack:
        yield stack


@pytest.fixture(scope="module")
def granite_stack(tmp_path_factory):
    with serving(GRANITE, tmp_path_factory.mktemp("stack"), "--", "--dtype=float32") as stack:
        yield stack
