"""Errors of the `python` tool carry their cure."""

import pandas as pd
import pytest
from support.script import call

from codegem_jupyter import Agent
from codegem_jupyter.agent.prompt import Host


class Kernel:
    def variables(self):
        columns = {"WIND SPEED ": [3.5, None], "price": ["$1,200", "$35"], "lap": ["0:01:30", "0:02:00"]}
        return {"weather": pd.DataFrame(columns)}

    def recent_cells(self):
        return []

    history = recent_cells


@pytest.fixture
def result_of(project, recording):
    def run(code):
        model = recording({"Go": [call("python", code=code), "Done."]})
        with Agent(model, mode="auto", host=Host(Kernel())) as agent:
            return agent.run("Go").calls.result[0]

    return run


@pytest.mark.parametrize(
    ("code", "cure"),
    [
        ("weather['windspeed']", "The nearest is 'WIND SPEED '"),
        ("weather['zzz']", "There are: 'WIND SPEED ', 'price', 'lap'"),
        ("wether.shape", "Did you mean weather?"),
        ("weather.prices", "Did you mean 'price'?"),
        ("import pandas as pd\npd.read_csv('data.csv')", "need no file: weather"),
        ("weather['WIND SPEED '].sum(skipna=False)", "Values are missing in weather['WIND SPEED ']"),
        ("size = len(weather)", "Nothing was printed"),
    ],
)
def test_a_slip_is_told_its_cure(result_of, code, cure):
    assert cure in result_of(code)


@pytest.mark.parametrize(("column", "mean"), [("price", "617.5"), ("lap", "105.0")])
def test_the_cure_for_text_works_as_it_is_given(result_of, column, mean):
    code = f"weather[{column!r}].mean()"
    cure = result_of(code).partition("First do: ")[2].splitlines()[0].removesuffix(".]")
    assert mean in result_of(f"import pandas as pd\n{cure}\n{code}")


def test_a_sound_result_gets_no_note(result_of):
    assert result_of("print(len(weather))").strip() == "2"
