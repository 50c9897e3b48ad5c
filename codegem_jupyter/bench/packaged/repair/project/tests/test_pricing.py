import unittest

from pricing import discounted, subtotal


class PricingTest(unittest.TestCase):
    def test_subtotal(self):
        self.assertEqual(subtotal([(2.5, 4), (10, 1)]), 20)

    def test_discount(self):
        self.assertEqual(discounted(80, 10), 72)

    def test_impossible_discount(self):
        with self.assertRaises(ValueError):
            discounted(80, 120)
