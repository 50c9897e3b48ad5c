import pandas as pd
import pytest

from codegem_jupyter.agent.mending import mended

VARIABLES = {"df": pd.DataFrame({"wait ": [1], "a": [2]}), "stats": {}}


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("df = pd.read_csv('your_file.csv')\nprint(df)", "print(df)"),
        ("print(np.mean(df['wait']))", "import numpy as np\nprint(np.mean(df['wait ']))"),
        ("df['a '] = df['a '] + 1", "df['a'] = df['a'] + 1"),
        ("df[1 <= df['a'] < 4]", "df[(1 <= df['a']) & (df['a'] < 4)]"),
        ("df.a.min()\ndf.a.max()", "print('df.a.min():', df.a.min())\nprint('df.a.max():', df.a.max())"),
    ],
)
def test_a_slip_with_one_reading_is_mended(tmp_path, code, expected):
    assert mended(code, VARIABLES, tmp_path) == expected


@pytest.mark.parametrize(
    "code",
    [
        "import pandas as pd\ndf = pd.read_csv('real.csv')  # again\ndf",
        "import pandas as pd\ndf = pd.read_csv('https://example.org/a.csv')\ndf",
        "df['wait'] = df['wait '] * 2\ndf['wait']",
        "for np in (1, 2):\n    print(np.real, stats.keys())",
        "df.plot()\ndf.hist()",
        "print(",
    ],
)
def test_other_code_stays_as_it_was_written(tmp_path, code):
    (tmp_path / "real.csv").touch()
    assert mended(code, VARIABLES, tmp_path) == code
