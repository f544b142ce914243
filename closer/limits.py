"""Every stated limit, in one place. docs/schemas.md explains them."""

from closer import work
from closer.errors import SchemaError

# Documents
MAX_DEPTH = 64  # The strictest common parser, .NET's, stops here.
MAX_SMALLEST_BYTES = 64 * 1024
MAX_NUMBER_DIGITS = 400
MAX_GENERATED_DIGITS = 20  # On each side of the point. Any 64-bit integer fits.

# Steps of one call on a cursor
MAX_BYTE_STEPS = 250_000  # To take one byte, or to say what may come next.
MAX_CLOSING_STEPS = 1_000_000  # To write a run of bytes, or list options or repairs.
MAX_REPLAY_STEPS = 100  # On top of that, for each byte of a suffix whose repairs are listed.

# Schemas
MAX_SCHEMA_VALUES = 200_000
MAX_SCHEMA_CHARS = 32_000_000  # In all its strings, and in the pointers to all its values.
MAX_SCHEMA_DEPTH = 200
MAX_APPLICATOR_DEPTH = 64  # allOf, $ref and the like, nested on one value.
MAX_ALTERNATIVES = 1024
MAX_WITNESSES = 6  # `contains` and negated `items` or `additionalProperties`, on one value.
MAX_PATTERN_CHARS = 20_000
MAX_PATTERN_STATES = 10_000
MAX_PATTERN_STEPS = 400_000
MAX_STEPS = 1_000_000


class Budget:
    """Counts a compile's work, so that a refusal does not depend on the machine's speed.

    A step is about a microsecond.
    """

    def __init__(self) -> None:
        self.left = MAX_STEPS

    def spend(self, steps: int, pointer: str) -> None:
        self.left -= steps
        if self.left < 0:
            raise SchemaError(
                pointer,
                "",
                f"the schema takes over {MAX_STEPS:,} steps to expand; "
                "split it, or nest fewer allOf, oneOf, if and pattern keywords",
            )
        work.report(steps)
