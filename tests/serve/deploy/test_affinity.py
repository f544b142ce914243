from collections import Counter

from serve.deploy.affinity import conversation_key, preferred_replica
from serve.request import Message, PastCall, Request

SYSTEM = Message("system", "You are an agent.")
IDLE = dict.fromkeys("abcd", 0)
KEYS = [conversation_key(Request((SYSTEM, Message("user", f"task {n}")))) for n in range(1000)]


def test_every_turn_of_a_conversation_has_the_key_of_its_first():
    opening = (SYSTEM, Message("user", "Context"), Message("user", "Task \ud800"))
    later = (
        Message("assistant", "", calls=(PastCall("1", "ls", "{}"),)),
        Message("tool", "a.txt", answers_call="1"),
        Message("user", "Go on"),
    )
    key = conversation_key(Request(opening))
    assert conversation_key(Request(opening + later)) == key
    assert conversation_key(Request(opening[:2])) != key
    assert conversation_key(Request(opening, cache_salt="tenant")) != key


def test_conversations_that_share_only_a_system_prompt_spread():
    shares = Counter(preferred_replica(key, IDLE) for key in KEYS)
    assert all(200 < shares[replica] < 300 for replica in IDLE)


def test_a_new_replica_moves_only_the_conversations_that_it_takes():
    for key in KEYS:
        assert preferred_replica(key, IDLE | {"e": 0}) in (preferred_replica(key, IDLE), "e")


def test_a_conversation_leaves_its_replica_only_when_that_is_overloaded():
    own = preferred_replica(KEYS[0], IDLE)
    assert preferred_replica(KEYS[0], dict.fromkeys(IDLE, 40) | {own: 50}) == own
    assert preferred_replica(KEYS[0], dict.fromkeys(IDLE, 40) | {own: 70}) != own


def test_a_flood_of_one_prompt_reaches_every_replica():
    loads = dict.fromkeys("ab", 0)
    for _ in range(200):
        loads[preferred_replica(KEYS[0], loads)] += 1
    assert max(loads.values()) <= 128
