import unittest

from cache import Cache


class CacheTest(unittest.TestCase):
    def setUp(self):
        self.cache = Cache(2)
        self.cache.put("a", 1)
        self.cache.put("b", 2)

    def held(self):
        return [self.cache.get(key, "gone") for key in "abc"]

    def test_reading_counts_as_use(self):
        self.cache.get("a")
        self.cache.put("c", 3)
        self.assertEqual(self.held(), [1, "gone", 3])

    def test_writing_counts_as_use(self):
        self.cache.put("a", 9)
        self.cache.put("c", 3)
        self.assertEqual(self.held(), [9, "gone", 3])

    def test_replacing_evicts_nothing(self):
        self.cache.put("b", 9)
        self.assertEqual(self.held(), [1, 9, "gone"])

    def test_values_of_any_kind(self):
        self.cache.put("a", 0)
        self.cache.put("b", None)
        self.assertEqual(self.held(), [0, None, "gone"])
