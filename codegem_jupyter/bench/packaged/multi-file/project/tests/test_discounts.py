import unittest

from shop.cart import Cart
from shop.discounts import amount_off
from shop.receipt import receipt


class DiscountTest(unittest.TestCase):
    def setUp(self):
        self.cart = Cart()
        self.cart.add("Tea", 450, 4)

    def test_percentage_rounds_down(self):
        self.assertEqual([amount_off("SAVE10", cents) for cents in (9, 1000, 1999)], [0, 100, 199])

    def test_fixed_amount_stops_at_the_subtotal(self):
        self.assertEqual([amount_off("FIVE", cents) for cents in (320, 1800)], [320, 500])

    def test_unknown_code_leaves_the_cart_alone(self):
        with self.assertRaises(ValueError):
            self.cart.apply("FREE")
        self.assertEqual(self.cart.total(), 1800)

    def test_later_code_replaces_the_earlier(self):
        self.cart.apply("FIVE")
        self.cart.apply("save10")
        self.assertEqual(self.cart.total(), 1620)

    def test_discount_covers_items_added_later(self):
        self.cart.apply("SAVE10")
        self.cart.add("Mug", 1200)
        self.assertEqual(self.cart.total(), 2700)

    def test_receipt(self):
        self.assertEqual(receipt(self.cart), "4 x Tea: 18.00\nTotal: 18.00")
        self.cart.apply("five")
        self.assertEqual(receipt(self.cart), "4 x Tea: 18.00\nDiscount FIVE: -5.00\nTotal: 13.00")
