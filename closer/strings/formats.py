"""The standard formats, as patterns taken from the grammars of their RFCs."""

from typing import NamedTuple


class Pattern(NamedTuple):
    """A set of strings, between two portable patterns.

    They are the same pattern for all but a few formats that no automaton can match exactly. Only
    what `sure` matches is ever written; what lies outside `possible` is surely not in the set.
    """

    sure: str
    possible: str
    longest: int | None = None  # A further limit on `sure`.


def _exactly(body: str) -> Pattern:
    return Pattern(f"^(?:{body})$", f"^(?:{body})$")


def _between(sure: str, possible: str, longest: int | None = None) -> Pattern:
    return Pattern(f"^(?:{sure})$", f"^(?:{possible})$", longest)


_HEX = "[0-9A-Fa-f]"
_ANYTHING = r"[\s\S]*"

# RFC 3339
_LEAP_YEAR = r"(?:\d\d(?:0[48]|[2468][048]|[13579][26])|(?:[02468][048]|[13579][26])00)"
_MONTH_DAY = r"(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)"  # noqa: E501
_DATE = rf"(?:\d{{4}}-{_MONTH_DAY}|{_LEAP_YEAR}-02-29)"
_REAL_DATE = f"(?!0000){_DATE}"  # Most date libraries have no year 0.
_CLOCK = r"(?:[01]\d|2[0-3]):[0-5]\d"
_ZONE = rf"(?:\.\d+)?(?:[Zz]|[+-]{_CLOCK})"
_TIME = rf"(?:{_CLOCK}:[0-5]\d{_ZONE}|23:59:60(?:\.\d+)?(?:[Zz]|[+-]00:00))"
_ANY_LEAP_TIME = rf"{_CLOCK}:(?:[0-5]\d|60){_ZONE}"
_DURATION_TIME = r"T(?:\d+H(?:\d+M(?:\d+S)?)?|\d+M(?:\d+S)?|\d+S)"
_DURATION_DATE = r"(?:\d+Y(?:\d+M(?:\d+D)?)?|\d+M(?:\d+D)?|\d+D)"

# RFC 3986 and 3987
_OCTET = r"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_IPV4 = rf"{_OCTET}(?:\.{_OCTET}){{3}}"
_GROUP = f"{_HEX}{{1,4}}"
_LOW_32 = f"(?:{_GROUP}:{_GROUP}|{_IPV4})"
_IPV6_TAILS = [*(f"(?:{_GROUP}:){{{count}}}{_LOW_32}" for count in range(4, -1, -1)), _GROUP, ""]
_IPV6 = "(?:{})".format(
    "|".join(
        [f"(?:{_GROUP}:){{6}}{_LOW_32}", f"::(?:{_GROUP}:){{5}}{_LOW_32}"]
        + [f"(?:(?:{_GROUP}:){{0,{n}}}{_GROUP})?::{tail}" for n, tail in enumerate(_IPV6_TAILS)]
    )
)
_UCS = "\xa0-\ud7ff\uf900-\ufdcf\ufdf0-\uffef\U000e1000-\U000efffd" + "".join(
    f"{chr(plane << 16)}-{chr((plane << 16) + 0xFFFD)}" for plane in range(1, 14)
)
_PRIVATE = "\ue000-\uf8ff\U000f0000-\U000ffffd\U00100000-\U0010fffd"


def _identifier(*, relative: bool, wide: str = "", private: str = "") -> Pattern:
    def char(extra: str) -> str:
        return rf"(?:[\w.~!$&'()*+,;={wide}{extra}-]|%{_HEX}{_HEX})"

    host = rf"(?:\[(?:{_IPV6}|[Vv]{_HEX}+\.[\w.~!$&'()*+,;=:-]+)\]|{char('')}*)"
    authority = rf"//(?:{char(':')}*@)?{host}(?::\d*)?(?:/{char(':@/')}*)?"
    scheme = "[A-Za-z][A-Za-z0-9+.-]*:"
    path = f"(?!//){char(':@/')}*"
    if relative:
        start = f"(?:{scheme})?{authority}|{scheme}{path}|(?![^/?#]*:){path}"
    else:
        start = f"{scheme}(?:{authority}|{path})"
    return _exactly(rf"(?:{start})(?:\?{char(':@/?' + private)}*)?(?:#{char(':@/?')}*)?")


# RFC 1123 and 5321. Hyphens in a label's third and fourth place announce Punycode, whose
# validity takes Unicode's tables.
_LABEL = "(?![A-Za-z0-9][A-Za-z0-9-]--)[A-Za-z0-9](?:[A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
_HOSTNAME = rf"{_LABEL}(?:\.{_LABEL})*"
_ATOM = r"[\w!#$%&'*+/=?^`{|}~-]"
_DOTTED = rf"(?!\.)(?![^@]*\.[.@])(?:{_ATOM}|\.){{1,64}}"
_QUOTED = r'"[ !#-\[\]-~]{0,62}"'
_EMAIL = rf"(?:{_DOTTED}|{_QUOTED})@(?:{_HOSTNAME}|\[{_IPV4}\])"

# RFC 6570 and 6901
_VARIABLE_CHAR = rf"(?:\w|%{_HEX}{_HEX})"
_VARIABLE = rf"{_VARIABLE_CHAR}(?:\.?{_VARIABLE_CHAR})*(?::[1-9]\d{{0,3}}|\*)?"
_TEMPLATE = (
    rf"(?:[!#$&-;=?-\[\]_a-z~{_UCS}{_PRIVATE}]|%{_HEX}{_HEX}"
    rf"|\{{[+#./;?&]?{_VARIABLE}(?:,{_VARIABLE})*\}})*"
)
_POINTER = "(?:/(?:[^~/]|~[01])*)*"


def _regex(depth: int) -> str:
    """Everyday regular expressions. Balanced groups are not regular, so their depth is bounded."""
    escape = r"\\[dDsSwWnrt^$.|?*+()\[\]{}\\/-]"
    span = "a-[b-z]|A-[B-Z]|0-[1-9]|1-[2-9]"
    members = rf"\[\^?(?!\^)(?:{span}|[^\[\]\\&~-]|{escape})+-?\]"
    group = rf"|\((?:\?:)?{_regex(depth - 1)}\)" if depth else ""
    count = r"\{(?:\d\d?,?|[01],[1-9]\d?|\d,[1-9]\d)\}"
    atom = rf"(?:[^\^$|?*+()\[\]{{}}\\]|{escape}|{members}{group})"
    return rf"(?:[\^$|]|{atom}(?:(?:[?*+]|{count})\??)?)*"


FORMATS: dict[str, Pattern] = {
    "date": _between(_REAL_DATE, _DATE),
    "time": _between(_TIME, _ANY_LEAP_TIME),
    "date-time": _between(f"{_REAL_DATE}[Tt]{_TIME}", f"{_DATE}[Tt]{_ANY_LEAP_TIME}"),
    "duration": _exactly(rf"P(?:{_DURATION_DATE}(?:{_DURATION_TIME})?|{_DURATION_TIME}|\d+W)"),
    "email": _between(_EMAIL, f"{_ANYTHING}@{_ANYTHING}", 254),
    "idn-email": _between(_EMAIL, f"{_ANYTHING}@{_ANYTHING}", 254),
    "hostname": _between(_HOSTNAME, "[A-Za-z0-9.-]+", 253),
    "idn-hostname": _between(_HOSTNAME, _ANYTHING, 253),
    "ipv4": _exactly(_IPV4),
    "ipv6": _exactly(_IPV6),
    "uri": _identifier(relative=False),
    "uri-reference": _identifier(relative=True),
    "iri": _identifier(relative=False, wide=_UCS, private=_PRIVATE),
    "iri-reference": _identifier(relative=True, wide=_UCS, private=_PRIVATE),
    "uri-template": _between(_TEMPLATE, _ANYTHING),
    "uuid": _exactly("-".join(f"{_HEX}{{{count}}}" for count in (8, 4, 4, 4, 12))),
    "json-pointer": _exactly(_POINTER),
    "relative-json-pointer": _exactly(rf"(?:0|[1-9]\d*)(?:#|{_POINTER})"),
    "regex": _between(_regex(3), _ANYTHING),
}
