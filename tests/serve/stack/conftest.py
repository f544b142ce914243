import pytest

from tests.support.models import GRANITE
from tests.support.stack import CONTEXT, serving


@pytest.fixture(scope="module")
def random_stack(random_model, tmp_path_factory):
    """It closes cut calls, since this model seldom finishes one."""
    flags = ["--on-truncation=close", "--never-close", "delete_*"]
    flags += [
        "--",
        "--max-num-seqs=2",
        "--max-num-batched-tokens=1024",
        f"--max-model-len={CONTEXT}",
    ]
    with serving(random_model, tmp_path_factory.mktemp("stack"), *flags) as stack:
        yield stack


@pytest.fixture(scope="module")
def granite_stack(tmp_path_factory):
    with serving(GRANITE, tmp_path_factory.mktemp("stack"), "--", "--dtype=float32") as stack:
        yield stack
