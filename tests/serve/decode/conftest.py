import os

import pytest

from serve.model.families import DIALECTS
from serve.model.prompt import Prompter
from tests.support.families import build_family_model, family_tokenizer
from tests.support.scripted_server import CONTEXT, ScriptedServer

_ONLY_THE_SCRIPT = (
    "⟦{{ (messages | map(attribute='content') | join).rpartition('⟦')[2] }}<|end_of_role|>"
)


@pytest.fixture(scope="package")
async def speaking(tmp_path_factory, pytestconfig):
    """Makes a scripted server for any dialect. A script repeats what `prompt_ends` with."""
    os.environ["PYTHONPATH"] += os.pathsep + str(pytestconfig.rootpath)
    model = build_family_model(tmp_path_factory.mktemp("families"))
    base = ScriptedServer(model, tmp_path_factory.mktemp("grammars"))
    made = {}

    def server(dialect, thinking=None, prompt_ends="", **config):
        key = (dialect, thinking, prompt_ends, repr(config))
        if key not in made:
            hf = family_tokenizer("hermes")
            hf.chat_template = _ONLY_THE_SCRIPT + "{{ %r }}" % prompt_ends  # noqa: UP031
            record = DIALECTS.get(dialect, dialect)
            base.prompter = Prompter(hf, base.tokenizer, CONTEXT)
            base.prompter.thinking = thinking or record.thinking
            made[key] = base.variant(dialect=record, **config)
        return made[key]

    yield server
    await base.wait_until_idle()
    base.engine.shutdown()
    base.grammar_service.close()
