import unittest

from payments import load


class PaymentTest(unittest.TestCase):
    def setUp(self):
        self.payments = load("tests/export.csv")

    def test_accounts(self):
        self.assertEqual(list(self.payments["account"]), ["00007", "30110", "00950"])

    def test_dates(self):
        self.assertEqual(list(self.payments["date"].dt.strftime("%b %d")), ["Apr 05", "Jun 01", "May 11"])

    def test_amounts(self):
        self.assertEqual(list(self.payments["amount"].fillna(0)), [12000.25, 0, -3.5])
        self.assertEqual(list(self.payments["amount"].isna()), [False, True, False])
