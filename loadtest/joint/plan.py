"""The ways in which each case is asked."""

from enum import StrEnum
from typing import Literal

from pydantic import BaseModel


class Arm(StrEnum):
    TOOLS = "tools"
    BOTH = "both"
    FORMAT = "format"
    TWO_PASS = "two-pass"


class Plan(BaseModel, frozen=True):
    arms: list[Arm]
    budgets: list[int]
    """The tight values of `max_tokens`, at which `both` is asked again."""
    second_pass: Literal["afresh", "rewrite"]
    warm: bool

    def order(self, turn: int) -> list[Arm]:
        """Arms take turns at going first, since the first finds the least in the server's cache."""
        first = turn % len(self.arms)
        return self.arms[first:] + self.arms[:first]
