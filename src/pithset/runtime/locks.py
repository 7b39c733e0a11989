"""Per-object locks that are stored outside the object, which stays picklable and copyable."""

import os
from threading import RLock
from weakref import WeakKeyDictionary

_locks: WeakKeyDictionary[object, RLock] = WeakKeyDictionary()
if hasattr(os, "register_at_fork"):
    # A thread that holds a lock does not exist in the child process, and cannot release it.
    os.register_at_fork(after_in_child=_locks.clear)


def get_lock(owner: object) -> RLock:
    """Return the lock that serializes the writers of `owner`."""
    return _locks.get(owner) or _locks.setdefault(owner, RLock())
