import unittest
from pathlib import Path

from IPython import InteractiveShell


class HeatingTest(unittest.TestCase):
    def test_top_to_bottom_on_other_data(self):
        Path("heating.csv").write_text("degrees,kwh\n-1,33\n0,30\n2,-1\n4,18\n")
        shell = InteractiveShell.instance()
        shell.safe_execfile_ipy("heating.ipynb", raise_exceptions=True)
        self.assertAlmostEqual(shell.user_ns["slope"], -3)
