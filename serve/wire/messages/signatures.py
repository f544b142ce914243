"""A thinking block's signature. It proves nothing here, but carries thinking that is not shown."""

from base64 import b64decode, b64encode

_PREFIX = "callseal-1:"  # Also because clients do not send back a block with no signature.


def signature(hidden: str = "") -> str:
    return _PREFIX + b64encode(hidden.encode()).decode()


def hidden_in(signed: str) -> str:
    """Empty if another server made it."""
    try:
        return (
            b64decode(signed.removeprefix(_PREFIX)).decode() if signed.startswith(_PREFIX) else ""
        )
    except ValueError:
        return ""
