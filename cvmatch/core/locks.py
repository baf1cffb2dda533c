"""A lock for each object that threads may change."""

import os
import threading
from weakref import WeakKeyDictionary

_locks: "WeakKeyDictionary[object, threading.RLock]" = WeakKeyDictionary()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_locks.clear)


def lock_of(owner: object) -> "threading.RLock":
    """To hold while changing `owner`. It is kept outside, so that copies, pickles and forks do not carry it."""
    return _locks.setdefault(owner, threading.RLock())
