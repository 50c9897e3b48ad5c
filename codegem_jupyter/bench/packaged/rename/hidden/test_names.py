import unittest

from post import orders, quotes, rates


class NameTest(unittest.TestCase):
    def test_new_name(self):
        self.assertEqual(rates.shipping_cost(250), 350)

    def test_old_name_is_gone(self):
        self.assertFalse(hasattr(rates, "calc") or hasattr(orders, "calc"))

    def test_other_name_is_kept(self):
        self.assertEqual(rates.calc_tax(1000), 200)

    def test_use_by_name(self):
        self.assertEqual(quotes.quote(1000), 500)
