import unittest

from build import CycleError, build_order


class BuildOrderTest(unittest.TestCase):
    def test_first_in_the_alphabet_comes_next(self):
        needs = {"d": [], "a": ["b"], "c": ["e", "a", "a"]}
        self.assertEqual(build_order(needs), ["b", "a", "d", "e", "c"])
        self.assertEqual(needs, {"d": [], "a": ["b"], "c": ["e", "a", "a"]})

    def test_nothing(self):
        self.assertEqual(build_order({}), [])

    def test_cycles(self):
        for needs in ({"a": ["a"]}, {"a": [], "b": ["c"], "c": ["b"]}):
            with self.subTest(needs), self.assertRaises(CycleError):
                build_order(needs)

    def test_long_chain(self):
        names = [f"t{number:04}" for number in range(1500)]
        needs = {name: names[number + 1 : number + 2] for number, name in enumerate(names)}
        self.assertEqual(build_order(needs), names[::-1])
