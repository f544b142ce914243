"""What real clients make of a reply. docs/clients.md tells users the same."""

from typing import Annotated

import pytest
from pydantic import BaseModel, Field

from serve.config import TruncationPolicy
from serve.events import Arguments, CallOpened, Reasoning, Started, Text
from serve.wire import delivery
from serve.wire.routes import create_api
from tests.support.chat import CLOSE
from tests.support.clients import CLIENTS, FRAMEWORKS, Job
from tests.support.listening import listening
from tests.support.replay import Replay, finished
from tests.support.scripted_server import call

PATH = "/data/old/cache/one/two"
WIPE = "⟦" + call("delete_files", f'{{"path": "{PATH}"}}') + "⟧"


@pytest.fixture(scope="module")
async def url(scripted_server):
    async with listening(create_api(scripted_server.config, scripted_server)) as url:
        yield url


every_client = pytest.mark.parametrize("client", CLIENTS)
both_ways = pytest.mark.parametrize("stream", [False, True], ids=["buffered", "streamed"])


async def attempt(client, url, **settings):
    """The paths that were deleted, and the loop's answer or its error."""
    deleted = []

    def delete_files(path: str) -> str:
        """Delete a folder."""
        deleted.append(path)
        return "⟦Done⟧"

    try:
        return deleted, await CLIENTS[client](Job(url, "scripted", WIPE, delete_files, **settings))
    except Exception as error:
        return deleted, error


@every_client
@both_ways
async def test_a_whole_call_is_run(url, client, stream):
    assert await attempt(client, url, stream=stream) == ([PATH], "Done")


@every_client
@both_ways
async def test_a_cut_call_is_finished_and_run_as_the_model_meant_it(url, client, stream):
    assert await attempt(client, url, stream=stream, max_tokens=4) == ([PATH], "Done")


@every_client
@both_ways
async def test_no_client_runs_a_withheld_call(scripted, client, stream):
    short = scripted.variant(truncation=TruncationPolicy(allowance=2))
    async with listening(create_api(short.config, short)) as url:
        deleted, end = await attempt(client, url, stream=stream, max_tokens=2)
    raised = {"pydantic_ai": "OutputTokenLimitExceeded", "agents_sdk": "ModelBehaviorError"}
    if stream:
        raised |= {"openai-chat": "LengthFinishReasonError", "openai-responses": "RuntimeError"}
    assert deleted == []
    assert (end and type(end).__name__) == raised.get(client, raised.get(client.split("-")[0], ""))


@every_client
@both_ways
async def test_no_client_runs_a_bent_amount(url, client, stream):
    paid = []

    def pay(amount: Annotated[int, Field(le=10000)]) -> str:
        """Pay."""
        paid.append(amount)
        return "⟦Done⟧"

    prompt = "⟦" + call("pay", '{"amount": 25000}') + "‖Too much⟧"
    end = await CLIENTS[client](Job(url, "scripted", prompt, pay, stream=stream))
    assert (paid, end) == ([], "Too much")


@every_client
async def test_every_client_takes_keep_alive_events_in_its_stride(client, monkeypatch):
    monkeypatch.setattr(delivery, "KEEP_ALIVE_S", 0.02)
    steps = (0.1, Started(7), 0.1, Text(0, "Do"), 0.1, Text(0, "ne"), 0.1, finished())
    async with listening(Replay(*steps, served_names=("scripted",)).app) as url:
        assert await attempt(client, url, stream=True) == ([], "Done")


@every_client
@both_ways
async def test_which_clients_run_a_closed_call(url, client, stream):
    deleted, end = await attempt(client, url, stream=stream, max_tokens=4, extra=CLOSE)
    raised = {
        ("openai-chat", True): "LengthFinishReasonError",
        ("openai-responses", True): "RuntimeError",
        ("agents_sdk-responses", False): "ModelBehaviorError",
        ("agents_sdk-responses", True): "ModelBehaviorError",
    }
    if (client, stream) in raised:
        assert (deleted, type(end).__name__) == ([], raised[client, stream])
    elif client == "anthropic-messages":
        assert (deleted, end) == ([], "")
    else:
        assert (deleted, end) == (["/data/"], "Done")


@every_client
async def test_no_client_runs_a_cut_call_to_a_protected_tool(scripted, client):
    guarded = scripted.variant(
        truncation=TruncationPolicy(default="close", never_close=("delete_*",))
    )
    async with listening(create_api(guarded.config, guarded)) as url:
        deleted, end = await attempt(client, url, max_tokens=4)
    raised = {"pydantic_ai": "OutputTokenLimitExceeded", "agents_sdk": "ModelBehaviorError"}
    assert deleted == []
    assert (end and type(end).__name__) == raised.get(client.split("-")[0], "")


@every_client
@both_ways
async def test_every_client_raises_if_a_cut_is_an_error(url, client, stream):
    extra = {"on_truncation": "error"}
    deleted, error = await attempt(client, url, stream=stream, max_tokens=4, extra=extra)
    assert deleted == []
    assert isinstance(error, Exception)
    assert "was cut off" in str(error)


class Report(BaseModel):
    deleted: int


def native_output(client):
    from langchain.agents.structured_output import ProviderStrategy
    from pydantic_ai import NativeOutput

    return {
        "pydantic_ai": {"output_type": NativeOutput(Report)},
        "langchain": {"response_format": ProviderStrategy(Report)},
        "agents_sdk": {"output_type": Report},
    }[client.split("-")[0]]


@pytest.mark.parametrize("client", FRAMEWORKS)
async def test_a_tool_and_then_a_formatted_answer(url, client):
    def delete_files(path: str) -> str:
        """Delete a folder."""
        return f'⟦{{"deleted": {len(path)}}}⟧'

    job = Job(url, "scripted", WIPE, delete_files)
    assert await FRAMEWORKS[client](job, **native_output(client)) == Report(deleted=len(PATH))


@every_client
@both_ways
async def test_which_clients_send_thinking_back(client, stream):
    asked = (CallOpened(0, 0, "delete_files", "c1"), Arguments(0, 0, '{"path": "/a"}'))
    replay = Replay(
        Started(7), Reasoning(0, "Hm."), *asked, finished("tool_calls"), served_names=("scripted",)
    )
    async with listening(replay.app) as url:
        await attempt(client, url, stream=stream)
    *_, turn, result = next(r for r in replay.requests if len(r.messages) > 1).messages
    assert (turn.calls[0].id, result.answers_call) == ("c1", "c1")
    forgetful = {"langchain-chat", "agents_sdk-chat", "langchain-responses" if stream else None}
    assert turn.reasoning == (None if client in forgetful else "Hm.")
