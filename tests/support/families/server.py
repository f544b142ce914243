"""The routes and the decode loop on the real engine, with a prompter for each family."""

import copy
from contextvars import ContextVar

from grammar_service.client import GrammarClient
from grammar_service.service import GrammarService
from grammar_service.store import EmbeddedStore
from grammar_service.workers import Caps
from serve.config import TruncationPolicy
from serve.decode.budget import TokenBudget
from serve.engine.adapter import VllmEngine
from serve.model.prompt import Prompter
from serve.model.tokenizer import Tokenizer
from tests.support.configs import one_model
from tests.support.counts import Counts
from tests.support.scripted_server import ScriptedServer

_budgets = ContextVar("budgets", default=None)


def watch_budgets(patch):
    """The engine never reads a reply's last forced tokens, so only its budget has them all."""
    begin = TokenBudget.__init__

    def begin_watched(budget, *arguments, **keywords):
        begin(budget, *arguments, **keywords)
        if (budgets := _budgets.get()) is not None:
            budgets.append(budget)

    patch.setattr(TokenBudget, "__init__", begin_watched)


class FamilyServer(ScriptedServer):
    def __init__(self, model, store_directory, *flags):
        self.config = one_model(
            model=str(model),
            served_names=("random",),
            store_directory=store_directory,
            truncation=TruncationPolicy(default="close"),  # A random model seldom finishes a call.
            engine_flags=("--max-model-len=2048", "--dtype=float32", *flags),
        )
        self.engine = VllmEngine(*self.config.models, self.config)
        self.tokenizer = Tokenizer(self.engine.hf_tokenizer, self.engine.vocabulary)
        counts = Counts()
        self.grammar_service = GrammarService(EmbeddedStore(store_directory), counts, Caps())
        self.grammars = GrammarClient(
            self.grammar_service.automaton, self.engine.vocabulary, counts
        )

    def for_family(self, name, hf):
        """Another server on the same engine, with the chat template of `hf`."""
        other = copy.copy(self)
        other.family = name
        other.prompter = Prompter(hf, self.tokenizer, self.engine.context)
        other._connect()
        return other

    async def with_tokens(self, **body):
        """The reply, and its token ids. Needs `watch_budgets`."""
        _budgets.set(budgets := [])
        reply = await self.buffered(**body)
        return reply, budgets[0].tokens

    def raw_text(self, tokens):
        return self.engine.hf_tokenizer.decode(tokens)

    def close(self):
        self.engine.shutdown()
        self.grammar_service.close()
