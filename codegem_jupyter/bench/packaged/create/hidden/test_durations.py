import unittest

from durations import parse_duration


class DurationTest(unittest.TestCase):
    def test_single_parts(self):
        self.assertEqual([parse_duration(text) for text in ("2h", "90m", "0s")], [7200, 5400, 0])

    def test_several_parts(self):
        self.assertEqual([parse_duration(text) for text in ("1h2m3s", "1h 5s")], [3723, 3605])

    def test_anything_else(self):
        for text in ("", "12", "h", "5m1h", "1h1h", "-5s", "1h and more", "3d"):
            with self.subTest(text), self.assertRaises(ValueError):
                parse_duration(text)
