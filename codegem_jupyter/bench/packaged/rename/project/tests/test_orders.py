import unittest

from post.orders import amount_due


class OrderTest(unittest.TestCase):
    def test_amount_due(self):
        self.assertEqual(amount_due(1000, 600), 1600)
