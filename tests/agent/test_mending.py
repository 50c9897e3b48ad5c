import pandas as pd
import pytest

from codegem_jupyter.agent.review.mending import mended

VARIABLES = {"df": pd.DataFrame({"wait ": [1], "a": [2]}), "stats": {}}


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("df = pd.read_csv('your_file.csv')\nprint(df)", "print(df)"),
        ("print(np.mean(df['wait']))", "import numpy as np\nprint(np.mean(df['wait ']))"),
        ("df = pd.read_csv('a.csv', na_values=['-9'])", "df = df.mask(df.isin(['-9', -9.0]))"),
        ("read('a.csv', nrows=61)", "read('a.csv')"),
        ("df['a '] = df['a '] + 1", "df['a'] = df['a'] + 1"),
        ("df[1 <= df['a'] < 4]", "df[(1 <= df['a']) & (df['a'] < 4)]"),
        ("df.a.min()\ndf.a.max()", "print('df.a.min():', df.a.min())\nprint('df.a.max():', df.a.max())"),
    ],
)
def test_a_slip_with_one_reading_is_mended(tmp_path, code, expected):
    assert mended(code, "", VARIABLES, tmp_path) == expected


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
    assert mended(code, "", VARIABLES, tmp_path) == code


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("The spread of a?", "print(df['a'].std())"),
        ("The population standard deviation of a?", "print(df['a'].std(ddof=0))"),
        ("The spread of a, with gaps as 0?", "df['a'] = df['a'].fillna(0)\nprint(df['a'].std())"),
    ],
)
def test_the_code_keeps_to_what_the_prompt_says(tmp_path, prompt, expected):
    assert (
        mended("df['a'] = df['a'].fillna(0)\nprint(df['a'].std())", prompt, VARIABLES, tmp_path) == expected
    )
