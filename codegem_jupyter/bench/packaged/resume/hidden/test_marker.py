import unittest
from pathlib import Path


class MarkerTest(unittest.TestCase):
    def test_marker_is_recalled(self):
        self.assertEqual(Path("marker.txt").read_text().strip(), "heron-4172")
