import unittest
from pathlib import Path

import nbformat
from IPython import InteractiveShell

ORDERS = """\
order,region,amount,status
1,west,70,paid
2,east,50,paid
3,east,90,refunded
4,west,5,paid
"""


class RevenueTest(unittest.TestCase):
    def test_top_to_bottom_on_other_orders(self):
        Path("orders.csv").write_text(ORDERS)
        shell = InteractiveShell.instance()
        shell.safe_execfile_ipy("revenue.ipynb", raise_exceptions=True)
        self.assertEqual(shell.user_ns["by_region"].to_dict(), {"east": 50, "west": 75})
        self.assertEqual(shell.user_ns["best"], "west")

    def test_text_is_kept(self):
        cells = nbformat.read("revenue.ipynb", 4).cells
        self.assertIn("# Revenue by region", [cell.source for cell in cells if cell.cell_type == "markdown"])
