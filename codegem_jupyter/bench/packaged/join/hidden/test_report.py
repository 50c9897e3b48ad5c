import unittest

import pandas as pd
from report import revenue_by_country

CUSTOMERS = pd.DataFrame(
    [
        ("a", "Peru", "2024-01-01"),
        ("a", "Japan", "2026-01-01"),
        ("a", "Ghana", "2025-01-01"),
        ("b", "Peru", "2020-05-05"),
    ],
    columns=["customer", "country", "since"],
)


def revenue(*orders):
    rows = [(number, *order) for number, order in enumerate(orders)]
    return revenue_by_country(pd.DataFrame(rows, columns=["order", "customer", "amount"]), CUSTOMERS.copy())


class ReportTest(unittest.TestCase):
    def test_latest_country(self):
        self.assertEqual(revenue(("a", 10), ("a", 10), ("b", 7)), {"Japan": 20, "Peru": 7})

    def test_unlisted_customer(self):
        self.assertEqual(revenue(("z", 4), ("b", 7)), {"Peru": 7, "unknown": 4})
