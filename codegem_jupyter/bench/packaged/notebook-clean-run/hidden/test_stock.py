import unittest
from pathlib import Path

from IPython import InteractiveShell


class StockTest(unittest.TestCase):
    def test_top_to_bottom_on_other_data(self):
        Path("stock.csv").write_text("item,on_hand,price\na,9,2\nb,10,5\nc,1,3\n")
        shell = InteractiveShell.instance()
        shell.safe_execfile_ipy("stock.ipynb", raise_exceptions=True)
        self.assertEqual(shell.user_ns["low_value"], 21)
