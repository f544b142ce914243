"""The message from the adapter to the hook. It rides in a request's `extra_args`."""

from typing import TypedDict

STEERING = "callseal"
GUESS = "callseal_guess"
"""A stretch's guess, as pairs of token and whether it is forced. The workers read it too."""


class Steering(TypedDict, total=False):
    """Every field is about one stretch."""

    continues: bool
    """The request serves a reply that is under way, and does not queue behind new ones."""
    pinned: list[int]
    """Tokens to decode before anything is chosen."""
    first_mask: bytes
    automaton_key: str
    automaton_payload: bytes
    """With the key, begins a new document."""
    advance: bytes
    """Use the automaton, after passing this text on from where its last stretch began."""
    pause_bytes: bytes
    held_back: int
