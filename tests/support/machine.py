"""What a test does on a machine that lacks something."""

import os

import pytest


def lacks(what):
    """CI must run every test, so there it fails. Elsewhere it is skipped."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"this machine lacks {what}")
