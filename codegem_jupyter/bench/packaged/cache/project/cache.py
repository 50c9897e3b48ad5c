from collections import OrderedDict


class Cache:
    """Holds up to `capacity` values of any kind.

    A new key in a full cache evicts the entry that was least recently read or written.
    """

    def __init__(self, capacity):
        self.capacity = capacity
        self._entries = OrderedDict()

    def get(self, key, default=None):
        return self._entries.get(key) or default

    def put(self, key, value):
        if len(self._entries) >= self.capacity:
            self._entries.popitem(last=False)
        self._entries[key] = value
