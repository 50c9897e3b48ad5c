import json
import unittest
from pathlib import Path


class AnswerTest(unittest.TestCase):
    def test_answer(self):
        self.assertEqual(json.loads(Path("answer.json").read_text()), {"sensor": "s4", "rise": 4.5})
