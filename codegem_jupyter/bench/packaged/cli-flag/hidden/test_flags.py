import json
import subprocess
import sys
import unittest


def output(*flags):
    return subprocess.check_output([sys.executable, "wordcount.py", "tests/words.txt", *flags], text=True)


class FlagTest(unittest.TestCase):
    def test_without_flags(self):
        self.assertEqual(output(), "3 the\n2 sea\n1 and\n1 salt\n1 sky\n")

    def test_top(self):
        self.assertEqual([output("--top", "2"), output("--top", "0")], ["3 the\n2 sea\n", ""])

    def test_json(self):
        counts = json.loads(output("--json", "--top", "3"))
        self.assertEqual(list(counts.items()), [("the", 3), ("sea", 2), ("and", 1)])
