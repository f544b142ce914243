"""Scripts the mock endpoint as a server with a prefix cache and a grammar cache."""

import json
from os.path import commonprefix

import closer
from tests.loadtest.mock_endpoint import Answer


class CachingModel:
    """Calls the last tool with its smallest arguments. A character of the prompt is a token."""

    def __init__(self) -> None:
        self.prompts: list[str] = []
        self.compiled: set[str] = set()
        self.compiles: list[int] = []
        """How many schemas each request brought that were new."""

    def __call__(self, body: dict) -> Answer:
        system, user = (message["content"] for message in body["messages"])
        prompt = system + json.dumps(body.get("tools")) + user
        shared = (commonprefix([prompt, seen]) for seen in self.prompts)  # noqa: RUF071 (not paths)
        cached = max(map(len, shared), default=0)
        self.prompts.append(prompt)
        usage = {"prompt_tokens": len(prompt), "prompt_tokens_details": {"cached_tokens": cached}}

        schemas = schemas_to_enforce(body)
        new = set(map(json.dumps, schemas.values())) - self.compiled
        self.compiled |= new
        self.compiles.append(len(new))
        if not schemas:
            return Answer(content="Hello.", usage=usage)
        name, schema = schemas.popitem()
        text = closer.compile(schema).cursor().close().text
        return Answer([(name, text)], usage=usage) if name else Answer(content=text, usage=usage)


def schemas_to_enforce(body: dict) -> dict[str | None, dict]:
    if "response_format" in body:
        return {None: body["response_format"]["json_schema"]["schema"]}
    schemas = {t["function"]["name"]: t["function"]["parameters"] for t in body.get("tools", ())}
    if isinstance(choice := body.get("tool_choice"), dict):
        return {choice["function"]["name"]: schemas[choice["function"]["name"]]}
    return schemas
