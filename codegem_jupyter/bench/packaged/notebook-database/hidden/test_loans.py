import unittest
from pathlib import Path

from IPython import InteractiveShell

MORE = """
INSERT INTO books VALUES (3, 'Moss');
INSERT INTO loans VALUES (3, '2026-03-01'), (3, '2026-03-09'), (3, '2026-04-02');
"""


class LoansTest(unittest.TestCase):
    def test_top_to_bottom_on_other_data(self):
        Path("library.sql").write_text(Path("library.sql").read_text() + MORE)
        shell = InteractiveShell.instance()
        shell.safe_execfile_ipy("loans.ipynb", raise_exceptions=True)
        self.assertEqual(shell.user_ns["most_borrowed"], "Moss")
