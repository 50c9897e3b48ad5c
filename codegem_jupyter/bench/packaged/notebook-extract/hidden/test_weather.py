import unittest

import smoothing
from IPython import InteractiveShell


class WeatherTest(unittest.TestCase):
    def test_module_stands_alone(self):
        self.assertEqual(smoothing.moving_average([3, 6, 9, 18]), [6, 11])
        self.assertEqual(smoothing.moving_average([2, 4, 8], 2), [3, 6])

    def test_notebook_uses_the_module(self):
        shell = InteractiveShell.instance()
        shell.safe_execfile_ipy("weather.ipynb", raise_exceptions=True)
        self.assertEqual(shell.user_ns["smooth"], [14, 18, 20, 19, 14])
        self.assertEqual(shell.user_ns["warmest"], 20)
        defined = shell.user_ns.get("moving_average", smoothing.moving_average)
        self.assertIs(defined, smoothing.moving_average)
