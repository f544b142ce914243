"""What a closing did to each value of one document."""

from typing import NamedTuple

from serve.events import RepairKind


class ValueRepair(NamedTuple):
    pointer: str
    kind: RepairKind


def with_choice(
    planned: list[ValueRepair], pointer: str, onward: list[ValueRepair]
) -> list[ValueRepair]:
    """The repairs of a closing that went as `planned` up to a chosen value, and then `onward`.

    Only the plan knows which of the containers around that value the model had begun."""
    reached = (n for n, repair in enumerate(planned) if _within(pointer, repair.pointer))
    at = next(reached, len(planned))
    around = {r.pointer: r for r in planned[at:] if pointer.startswith(r.pointer + "/")}
    filled = [outer for outer, repair in around.items() if repair.kind == "filled"]
    repairs = [*planned[:at], ValueRepair(pointer, "chosen")]
    for repair in onward:
        if repair.pointer in around:
            repairs.append(around.pop(repair.pointer))
        elif not (
            _within(pointer, repair.pointer)
            or any(_within(repair.pointer, outer) for outer in filled)
        ):
            repairs.append(repair)
    for outer in around.values():  # These had nothing left to write.
        inside = (n for n, repair in enumerate(repairs) if _within(repair.pointer, outer.pointer))
        repairs.insert(max(inside) + 1, outer)
    return repairs


def _within(pointer: str, outer: str) -> bool:
    return f"{pointer}/".startswith(f"{outer}/")
