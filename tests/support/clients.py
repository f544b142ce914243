"""An agent's loop in each client library, written as that library's users would write it."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

LAMP_SERVER = Path(__file__).with_name("lamp_server.py")
MOST_TURNS = 4


@dataclass
class Job:
    url: str
    model: str
    prompt: str
    tool: Callable
    max_tokens: int = 48
    stream: bool = False
    extra: dict = field(default_factory=dict)

    @property
    def openai(self):
        return {"base_url": f"{self.url}/v1", "api_key": "none", "max_retries": 0}

    @property
    def anthropic(self):
        return {"base_url": self.url, "api_key": "none", "max_retries": 0}

    @property
    def extra_body(self):
        """Anthropic's client no longer has a parameter for the temperature."""
        return {"temperature": 0} | self.extra

    @property
    def function(self):
        from pydantic import TypeAdapter

        schema = TypeAdapter(self.tool).json_schema()
        return {"name": self.tool.__name__, "description": self.tool.__doc__, "parameters": schema}


async def openai_chat(job):
    from openai import AsyncOpenAI

    completions = AsyncOpenAI(**job.openai).chat.completions
    messages = [{"role": "user", "content": job.prompt}]
    body = {"model": job.model, "max_tokens": job.max_tokens, "temperature": 0}
    body |= {"tools": [{"type": "function", "function": job.function | {"strict": True}}]}
    for _ in range(MOST_TURNS):
        if job.stream:
            async with completions.stream(
                messages=messages, extra_body=job.extra, **body
            ) as stream:
                reply = await stream.get_final_completion()
        else:
            reply = await completions.create(messages=messages, extra_body=job.extra, **body)
        messages.append(message := reply.choices[0].message)
        if not message.tool_calls:
            break
        for call in message.tool_calls:
            result = job.tool(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    return message.content


async def openai_responses(job):
    from openai import AsyncOpenAI

    responses = AsyncOpenAI(**job.openai).responses
    items = [{"role": "user", "content": job.prompt}]
    body = {"model": job.model, "max_output_tokens": job.max_tokens, "temperature": 0}
    body |= {"tools": [{"type": "function", **job.function}], "extra_body": job.extra}
    for _ in range(MOST_TURNS):
        if job.stream:
            async with responses.stream(input=items, **body) as stream:
                reply = await stream.get_final_response()
        else:
            reply = await responses.create(input=items, **body)
        items += reply.output
        if not (calls := [item for item in reply.output if item.type == "function_call"]):
            break
        for call in calls:
            result = job.tool(**json.loads(call.arguments))
            items.append(
                {"type": "function_call_output", "call_id": call.call_id, "output": result}
            )
    return reply.output_text


async def anthropic_runner(job):
    from anthropic import AsyncAnthropic, beta_async_tool

    async def run(**arguments):
        return job.tool(**arguments)

    name, description, schema = job.function.values()
    runner = AsyncAnthropic(**job.anthropic).beta.messages.tool_runner(
        model=job.model,
        max_tokens=job.max_tokens,
        messages=[{"role": "user", "content": job.prompt}],
        tools=[beta_async_tool(run, name=name, description=description, input_schema=schema)],
        stream=job.stream,
        max_iterations=MOST_TURNS,
        extra_body=job.extra_body,
    )
    reply = await runner.until_done()
    return "".join(block.text for block in reply.content if block.type == "text")


def pydantic_ai_model(api, job):
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.anthropic import AnthropicProvider
    from pydantic_ai.providers.openai import OpenAIProvider

    settings = {"max_tokens": job.max_tokens, "temperature": 0, "extra_body": job.extra}
    if api == "messages":
        settings["extra_headers"] = {"anthropic-version": "2023-06-01"}  # Or no temperature.
        profile = {"supports_json_schema_output": True}
        provider = AnthropicProvider(base_url=job.url, api_key="none")
        return AnthropicModel(job.model, provider=provider, profile=profile, settings=settings)
    provider = OpenAIProvider(base_url=f"{job.url}/v1", api_key="none")
    kind = OpenAIChatModel if api == "chat" else OpenAIResponsesModel
    return kind(job.model, provider=provider, settings=settings)


async def pydantic_ai(api, job, **options):
    from pydantic_ai import Agent, UsageLimits

    async def watch(_, events):
        _ = [event async for event in events]

    agent = Agent(pydantic_ai_model(api, job), tools=[job.tool], **options)
    result = await agent.run(
        job.prompt,
        event_stream_handler=watch if job.stream else None,
        usage_limits=UsageLimits(request_limit=MOST_TURNS),
    )
    return result.output


async def langchain(api, job, **options):
    from langchain.agents import create_agent
    from langchain_anthropic import ChatAnthropic
    from langchain_openai import ChatOpenAI
    from langsmith import tracing_context

    settings = {"model": job.model, "max_tokens": job.max_tokens, "streaming": job.stream}
    if api == "messages":
        extra = {"extra_body": job.extra_body}
        model = ChatAnthropic(**settings, **job.anthropic, model_kwargs=extra)
    else:
        settings |= {"temperature": 0, "use_responses_api": api == "responses"}
        model = ChatOpenAI(**settings, **job.openai, extra_body=job.extra)
    with tracing_context(enabled=False):
        state = await create_agent(model, [job.tool], **options).ainvoke(
            {"messages": [("user", job.prompt)]}, {"recursion_limit": 2 * MOST_TURNS}
        )
    return state.get("structured_response") or state["messages"][-1].text


async def agents_sdk(api, job, **options):
    import agents
    from openai import AsyncOpenAI

    agents.set_tracing_disabled(True)
    kind = agents.OpenAIChatCompletionsModel if api == "chat" else agents.OpenAIResponsesModel
    settings = agents.ModelSettings(max_tokens=job.max_tokens, temperature=0, extra_body=job.extra)
    agent = agents.Agent(
        name="assistant",
        model=kind(job.model, AsyncOpenAI(**job.openai)),
        model_settings=settings,
        tools=[agents.function_tool(job.tool)],
        **options,
    )
    if not job.stream:
        return (await agents.Runner.run(agent, job.prompt, max_turns=MOST_TURNS)).final_output
    result = agents.Runner.run_streamed(agent, job.prompt, max_turns=MOST_TURNS)
    _ = [event async for event in result.stream_events()]
    return result.final_output


FRAMEWORKS = {
    f"{framework.__name__}-{api}": partial(framework, api)
    for framework in (pydantic_ai, langchain, agents_sdk)
    for api in ("chat", "responses", "messages")
    if (framework, api) != (agents_sdk, "messages")
}
CLIENTS = {
    "openai-chat": openai_chat,
    "openai-responses": openai_responses,
    "anthropic-messages": anthropic_runner,
    **FRAMEWORKS,
}
