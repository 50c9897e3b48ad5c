import unittest

from pricing import discounted


class OtherPricesTest(unittest.TestCase):
    def test_rounds_to_cents(self):
        self.assertEqual(discounted(19.99, 15), 16.99)

    def test_nothing_and_everything_off(self):
        self.assertEqual([discounted(35, 0), discounted(35, 100)], [35, 0])
