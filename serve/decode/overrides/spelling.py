"""Tells a value that is only spelled otherwise from one that says something else."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime, tzinfo
from decimal import Decimal
from typing import Any

import dateutil.parser

_NUMERAL = re.compile(r"[-+]?(?:[0-9]{1,3}(?:,[0-9]{3})+|[0-9]*)\.?[0-9]*(?:[eE][-+]?[0-9]{1,3})?")
_WORD = re.compile(r"[^\W\d_A-Z]{3}|\A\D*[A-Z]{3}\D*\Z")
_FEW_DIGITS = re.compile(r"[\W_]*(?:\d[\W_]*){1,6}")  # A range or a fraction, and not a code.
_ACCENTS = re.compile("[\u0300-\u036f]")
_YEAR = re.compile("[0-9]{4}")
_BEFORE_OFFSET = re.compile(r"(?i)(?:UTC|GMT)\s*(?=[-+][0-9])")
_BETWEEN_PARTS = re.compile(r"[\s_\-./:,]+")
_PADDING = re.compile(r"(?<=\w)[\s_\-]+(?=\w)|[\s()']")
_DATE_OR_TIME = re.compile(r"\d{4}[-/.]\d\d[-/.]\d\d|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?:\d\d")
_LONGEST_DATE = 64
_LONGEST_CODE = 256  # On longer text, these patterns would take quadratic time.


def means_the_same(wanted: Any, written: Any, is_listed: bool = False) -> bool:
    """Quotes, letter case and the layout of a date may differ. So may the signs between the parts
    of a listed value or a code, but not of a name: `john.doe` and `johndoe` are two users."""
    if isinstance(wanted, list) and len(wanted) == 1 and not isinstance(written, list):
        return means_the_same(wanted[0], written, is_listed)
    if isinstance(wanted, list | dict) or isinstance(written, list | dict):
        return bool(wanted == written)
    one, two = _folded(wanted), _folded(written)
    if len(one) > _LONGEST_CODE:
        return one == two
    if (number := as_number(wanted)) is not None and (other := as_number(written)) is not None:
        # As a string, 3.10 may be a version.
        is_version = isinstance(written, str) and "." in two and (is_listed or len(one) > len(two))
        return one == two if is_version else number == other
    if one == two or _same_moment(f"{wanted}", f"{written}"):
        return True
    is_code = (is_listed or not _WORD.search(f"{wanted}")) and not _FEW_DIGITS.fullmatch(one)
    return (is_code and isinstance(written, str)) and (
        _BETWEEN_PARTS.split(one) == _BETWEEN_PARTS.split(two)
        or _PADDING.sub("", one) == _PADDING.sub("", two)
    )


def respellings(wanted: Any, listed: Sequence[Any]) -> Iterator[Any]:
    """Other ways to say the same, of which a schema may take one."""
    alike = [value for value in listed if means_the_same(wanted, value, is_listed=True)]
    if alike:
        yield from alike if len(alike) == 1 else ()
        return
    yield wanted
    if (number := as_number(wanted)) is not None:
        yield int(number) if number == number.to_integral_value() else float(number)
    elif isinstance(wanted, str) and len(wanted) <= _LONGEST_CODE:
        joined = _PADDING.sub("", wanted)
        texts = (case(text) for text in (wanted, joined) for case in (str, str.lower, str.upper))
        yield from (text for text in texts if means_the_same(wanted, text))
        yield from _iso_dates(wanted)


def as_number(value: Any) -> Decimal | None:
    with suppress(ArithmeticError):
        if len(text := f"{value}".strip()) <= _LONGEST_CODE and _NUMERAL.fullmatch(text):
            return Decimal(text.replace(",", ""))
    return None


def _folded(value: Any) -> str:
    letters = unicodedata.normalize("NFKD", f"{value}".casefold())
    return _ACCENTS.sub("", letters).strip().removesuffix(".")


def _same_moment(wanted: str, written: str) -> bool:
    """The written one may add what the wanted one left open, such as the seconds or a time zone."""
    is_date = _DATE_OR_TIME.match(written) and re.search("[0-9]", wanted) and not wanted.isdigit()
    if not is_date or max(len(wanted), len(written)) > _LONGEST_DATE:
        return False
    if (year := _YEAR.search(written)) and year[0] not in wanted:  # `12/25` is not in 1225.
        return False
    with suppress(ValueError, OverflowError):
        moment = _read(written, datetime(2000, 1, 1))
        return any(_read(wanted, moment, dayfirst) == moment for dayfirst in _day_orders(wanted))
    return False


def _read(text: str, default: datetime, dayfirst: bool = False) -> datetime:
    def zone(name: str | None, offset: int | None) -> tzinfo | int | None:
        if name and offset is None:
            raise ValueError(f"{name} may stand for several time zones")
        return default.tzinfo if offset is None else offset

    text = _BEFORE_OFFSET.sub("", text)  # As in POSIX, dateutil would read UTC+2 as -02:00.
    naive = default.replace(tzinfo=None)
    moment: datetime = dateutil.parser.parse(text, default=naive, dayfirst=dayfirst, tzinfos=zone)
    return moment


def _iso_dates(text: str) -> list[str]:
    """Only of a text that gives its year, month and day, and in an order that is beyond doubt."""
    if len(text) > _LONGEST_DATE or not _YEAR.search(text):
        return []
    with suppress(ValueError, OverflowError):
        moment, *others = {
            _read(text, default, dayfirst)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 2))
            for dayfirst in _day_orders(text)
        }
        forms = [] if others else [moment.date().isoformat(), moment.isoformat()]
        return [form for form in forms if _same_moment(text, form)]
    return []


def _day_orders(text: str) -> tuple[bool, ...]:
    """Whether the day may come before the month. Where the year is first, it never does."""
    return (False,) if _YEAR.match(text) else (False, True)
