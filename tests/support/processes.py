"""Tells whether a process is still at work."""

import psutil


def is_alive(pid):
    """A zombie has ended. When it is reaped is up to its parent, or to init."""
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
