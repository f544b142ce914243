"""The routes, the decode loop and vLLM's engine core in one piece, around a scripted model."""

import asyncio
import copy
from contextlib import aclosing

import httpx

from grammar_service.client import GrammarClient
from grammar_service.service import GrammarService
from grammar_service.store import EmbeddedStore
from grammar_service.workers import Caps
from serve.calibration import Calibration
from serve.decode.responder import Responder
from serve.engine.adapter import VllmEngine
from serve.errors import ApiError
from serve.events import Failed
from serve.model.prompt import Prompter
from serve.model.tokenizer import Tokenizer
from serve.wire.routes import create_api
from tests.support.chat import essence, join_stream, stream_events, user
from tests.support.configs import one_model
from tests.support.counts import Counts

CONTEXT = 1024
SLOTS = 4
ADAPTERS = ("one", "two", "three")


def call(name, arguments):
    return f'<tool_call>\n{{"name": "{name}", "arguments": {arguments}}}\n</tool_call>'


def script(text):
    return user(f"⟦{text}⟧")


class ScriptedServer:
    calibration = Calibration()

    def __init__(self, model, store_directory, executor="ScriptedExecutor", context=CONTEXT):
        (store_directory / "adapter_config.json").write_text('{"r": 8}')  # No worker reads it.
        self.config = one_model(
            model=str(model),
            served_names=("scripted",),
            adapters=dict.fromkeys(ADAPTERS, str(store_directory)),
            store_directory=store_directory,
            engine_flags=(
                f"--distributed-executor-backend=tests.support.scripted_executor.{executor}",
                f"--max-model-len={context}",
                f"--max-num-seqs={SLOTS}",
                "--max-loras=1",
                f"--num-gpu-blocks-override={context // 32 + 8}",
            ),
        )
        self.engine = VllmEngine(*self.config.models, self.config)
        self.tokenizer = Tokenizer(self.engine.hf_tokenizer, self.engine.vocabulary)
        self.prompter = Prompter(self.engine.hf_tokenizer, self.tokenizer, context)
        self.counts = Counts()
        self.grammar_service = GrammarService(EmbeddedStore(store_directory), self.counts, Caps())
        self.grammars = GrammarClient(
            self.grammar_service.automaton, self.engine.vocabulary, self.counts
        )
        self._connect()

    def variant(self, jumps=True, dialect=None, grammars=None, calibration=None, **config):
        """Another server on the same engine."""
        other = copy.copy(self)
        other.config = self.config.model_copy(update=config)
        other.engine = copy.copy(self.engine)
        other.engine.jumps = jumps
        other.prompter = copy.copy(self.prompter)
        other.prompter.dialect = dialect or self.prompter.dialect
        other.grammars = grammars or self.grammars
        other.calibration = calibration or self.calibration
        other._connect()
        return other

    def _connect(self):
        self.responder = Responder(
            self.engine,
            self.tokenizer,
            self.prompter,
            self.grammars,
            self.config.truncation,
            self.calibration,
            self.config.reasoning,
        )
        transport = httpx.ASGITransport(create_api(self.config, self))
        self.http = httpx.AsyncClient(transport=transport, base_url="http://callseal")

    async def stream(self, request, buffered=False):
        """In place of the connection to a replica. A batch is all that happened since the last."""
        events = asyncio.Queue()

        async def respond():
            try:
                await self.responder.respond(request, events.put_nowait)
            except ApiError as error:
                events.put_nowait(Failed(error))
            finally:
                events.put_nowait(None)

        task, taken = asyncio.create_task(respond()), []
        try:
            while None not in taken[-1:]:
                taken = [await events.get(), *(events.get_nowait() for _ in range(events.qsize()))]
                if batch := [event for event in taken if event is not None]:
                    yield batch
        finally:
            task.cancel()

    async def complete(self, request):
        async with aclosing(self.stream(request)) as batches:
            return [event async for batch in batches for event in batch]

    async def warm(self, request):
        return await self.responder.warm(request)

    async def count_tokens(self, request):
        return await self.responder.count_tokens(request)

    async def tokenize(self, request):
        return await self.responder.tokenize(request)

    def context(self, model):
        return self.prompter.context

    async def is_ready(self):
        return True

    async def post(self, **body):
        async with asyncio.timeout(60):
            return await self.http.post("/v1/chat/completions", json=body)

    async def buffered(self, **body):
        response = await self.post(**body)
        assert response.status_code == 200, response.text
        return response.json()

    async def chunks(self, **body):
        response = await self.post(**body, stream=True, stream_options={"include_usage": True})
        assert response.status_code == 200, response.text
        return stream_events(response.text)

    async def reply(self, text, **body):
        """The reply of a model that wants to write `text`, once the stream has agreed with it."""
        body["messages"] = script(text)
        reply = await self.buffered(**body)
        assert essence(join_stream(await self.chunks(**body))) == essence(reply)
        return reply

    async def choice(self, text, **body):
        return (await self.reply(text, **body))["choices"][0]

    async def worker(self, method, *arguments):
        return (await self.engine._llm.collective_rpc(method, args=arguments))[0]

    async def counted(self, work):
        """The result of `work`, and what the workers did meanwhile."""
        before = await self.worker("counts")
        result = await work
        after = await self.worker("counts")
        return result, {name: count - before.get(name, 0) for name, count in after.items()}

    async def logged(self, work):
        """The result of `work`, and the steps that the workers were sent meanwhile."""
        await self.worker("take_log")
        result = await work
        return result, await self.worker("take_log")

    async def wait_until_idle(self):
        async with asyncio.timeout(10):
            while (await self.worker("counts"))["slots"]:  # noqa: ASYNC110
                await asyncio.sleep(0.01)
        assert self.engine._llm.get_num_unfinished_requests() == 0
