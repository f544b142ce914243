"""Routes a support ticket, and hands it to a person when the model is unsure.

python docs/examples/route_ticket.py "I was charged twice for order A-1042"
"""

import argparse
import os
import sys
from collections.abc import Sequence
from typing import Any, Literal

import openai
from pydantic import BaseModel, Field


class Refund(BaseModel):
    """Give money back for a wrong charge or a returned order."""

    order_id: str = Field(max_length=20)
    extent: Literal["full", "partial"]


class ReportBug(BaseModel):
    """Tell the engineers that the product is broken."""

    summary: str = Field(max_length=120)
    severity: Literal["low", "high"]


class ResetPassword(BaseModel):
    """Help a customer who cannot sign in."""

    account_locked: bool


TOOLS: dict[str, type[BaseModel]] = {
    "refund": Refund,
    "report_bug": ReportBug,
    "reset_password": ResetPassword,
}


def describe(name: str, arguments: type[BaseModel]) -> Any:
    schema = arguments.model_json_schema()
    function = {"name": name, "description": schema.pop("description"), "parameters": schema}
    return {"type": "function", "function": function}


def route(client: openai.OpenAI, ticket: str, min_posterior: float, min_mass: float) -> str:
    choice = client.chat.completions.create(
        model=client.models.list().data[0].id,
        messages=[
            {"role": "system", "content": "Handle this support ticket with one tool."},
            {"role": "user", "content": ticket},
        ],
        tools=[describe(name, arguments) for name, arguments in TOOLS.items()],
        tool_choice="required",
        parallel_tool_calls=False,
        temperature=0,
        max_tokens=128,
        # A cut order number would be valid and wrong, so such a call is dropped, not closed.
        extra_body={"choice_logprobs": {"kinds": ["tool"]}, "on_truncation": "drop"},
    ).choices[0]

    records = getattr(choice, "choice_logprobs", None)
    if not choice.message.tool_calls:
        return "escalate: the model did not finish a call"
    if not records:
        return "escalate: the server did not say how sure the model was"
    record, call = records[0], choice.message.tool_calls[0].model_dump()["function"]
    if record.get("unscored"):
        return "escalate: not every tool was scored"
    tool, mass = record["chosen"], record["probed_mass"]
    posterior = next(option["posterior"] for option in record["options"] if option["value"] == tool)
    scores = f"posterior {posterior:.2f}, probed mass {mass:.2f}"
    if mass < min_mass:
        return f"escalate: the model wanted none of the tools ({scores})"
    if posterior < min_posterior:
        return f"escalate: the model is unsure of {tool} ({scores})"
    return f"{tool}: {TOOLS[tool].model_validate_json(call['arguments'])!r} ({scores})"


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Route a support ticket, or escalate it.")
    parser.add_argument("ticket")
    parser.add_argument("--url", default="http://127.0.0.1:8000")
    parser.add_argument("--min-posterior", type=float, default=0.8, help="see bench calibrate")
    parser.add_argument("--min-mass", type=float, default=0.5)
    given = parser.parse_args(argv)

    base_url = given.url.rstrip("/").removesuffix("/v1") + "/v1"
    key = os.environ.get("CALLSEAL_API_KEY") or "none"
    try:
        with openai.OpenAI(base_url=base_url, api_key=key) as client:
            print(route(client, given.ticket, given.min_posterior, given.min_mass))
    except openai.APIError as error:
        sys.exit(f"{base_url}: {error}")


if __name__ == "__main__":
    main()
