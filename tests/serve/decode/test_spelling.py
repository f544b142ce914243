import re

import pytest

from serve.decode.overrides.spelling import means_the_same, respellings


@pytest.mark.parametrize(
    ("wanted", "written"),
    [
        ("5", 5),
        (5.0, 5),
        ("1,500", 1500),
        ("4471", "004471"),
        ("True", True),
        (["usd"], "USD"),
        ("São Paulo", "sao paulo"),
        ("(555) 010-1234", "5550101234"),
        ("en_US", "en-us"),
        ("March 4, 2027", "2027-03-04"),
        ("4.3.2027", "2027-03-04"),
        ("2027-03-04 15:00", "2027-03-04T15:00:00Z"),
        ("5.5", "5.50"),
        ("2027-03-25 10:00 UTC+2", "2027-03-25T10:00:00+02:00"),
        ("3 pm", "15:00:00Z"),
    ],
)
def test_spelling_may_differ(wanted, written):
    assert means_the_same(wanted, written)


@pytest.mark.parametrize(
    ("wanted", "written"),
    [
        (-5, 5),
        ("1.5", "15"),
        (2.5, 2),
        ("1.3.2", "1.2.3"),
        ("john.doe", "johndoe"),
        ("my file.txt", "my_file.txt"),
        ("3.10", "3.1"),
        ("10-20", "1020"),
        ("1-5", 15),
        ("1/2", "1.2"),
        ("JOHN_DOE", "johndoe"),
        ("バン", "パン"),
        ("12/25", "1225-12-25"),
        ("14:30", "1430-01-01T14:30:00Z"),
        ("2027-03-25 10:00 UTC+2", "2027-03-25T10:00:00-02:00"),
        ("https", "http"),
        ("C++", "C"),
        ("A-", "A"),
        ("/tmp/x", "tmp/x"),
        ("../x", "x"),
        ("10.0.0.0/8", "10.0.0.0"),
        ("2027-03-04", "2027-04-03"),
        ("2027-03-04 15:00", "2027-03-04"),
        ("2027-03-04T15:00:00+02:00", "2027-03-04T15:00:00Z"),
        ("2027-03-04 15:00 EST", "2027-03-04T15:00:00Z"),
        ("4", "2027-03-04"),
        ("tomorrow", "2027-03-04"),
        ("", "a"),
        (None, 0),
        (1, True),
        (["a", "b"], "a"),
    ],
)
def test_meaning_may_not(wanted, written):
    assert not means_the_same(wanted, written)


@pytest.mark.parametrize("wanted", ["03/04/2027", "March 2027", "March 25", "25 March 2027, 3 pm"])
def test_no_date_is_made_of_what_is_ambiguous_or_says_less_or_more(wanted):
    assert not [text for text in respellings(wanted, ()) if re.fullmatch(r"\d{4}-..-..", text)]


def test_a_value_that_is_like_two_listed_ones_is_not_respelled():
    assert list(respellings("MB", ["Mb", "mb", "GB"])) == []
    assert list(respellings("gb", ["Mb", "mb", "GB"])) == ["GB"]
    assert list(respellings("In Progress", ["done", "in_progress"])) == ["in_progress"]
