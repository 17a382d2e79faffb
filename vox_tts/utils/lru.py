"""A cache that is bounded by its values' sizes.

It is for `vox_tts.voxcpm`, which must run without cachetools. The rest of the library uses cachetools.
"""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

Value = TypeVar("Value")


class LruCache(Generic[Value]):
    """Keeps the values used most recently, up to a total `size` of `capacity`. Safe to share between threads."""

    def __init__(self, capacity: int, size: Callable[[Value], int] = lambda _: 1) -> None:
        self._room = capacity
        self._size = size
        self._values: OrderedDict[Hashable, Value] = OrderedDict()
        self._lock = threading.Lock()

    def find(self, key: Hashable) -> Value | None:
        """Return the key's value, which is then the most recently used, or None."""
        with self._lock:
            if key in self._values:
                self._values.move_to_end(key)
            return self._values.get(key)

    def get(self, key: Hashable, make: Callable[[], Value]) -> Value:
        """Return the key's value, after making and storing it if there is none."""
        found = self.find(key)
        if found is not None:
            return found
        return self.put(key, make())  # made outside the lock, so that a slow miss delays no hit

    def put(self, key: Hashable, value: Value) -> Value:
        """Store the value and return it. The least recently used make room for it."""
        with self._lock:
            if key in self._values:
                self._room += self._size(self._values.pop(key))
            self._values[key] = value
            self._room -= self._size(value)
            while self._room < 0:
                _, oldest = self._values.popitem(last=False)
                self._room += self._size(oldest)
        return value
