import unittest
from pathlib import Path

from IPython import InteractiveShell


class PayTest(unittest.TestCase):
    def test_top_to_bottom_on_other_data(self):
        Path("pay.csv").write_text("name,gross\nC,100\nD,400\n")
        shell = InteractiveShell.instance()
        shell.safe_execfile_ipy("pay.ipynb", raise_exceptions=True)
        self.assertAlmostEqual(shell.user_ns["total"], 400)
        self.assertEqual(shell.user_ns["rates"].net(100, tax_percent=30), 70)
