"""What a prompt plainly asks for. The phrases are English; any other prompt is left to the model to read."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePath

DATA_FILES = {".csv", ".tsv", ".xlsx", ".parquet", ".feather", ".jsonl"}
SOURCE_FILES = {".py", ".pyi", ".ipynb", ".js", ".ts", ".tsx", ".r", ".jl", ".sql", ".sh", ".c", ".h", ".cpp"}
SOURCE_FILES |= {".rs", ".go", ".java", ".html", ".css"}
TEXT_FILES = SOURCE_FILES | {".md", ".rst", ".txt", ".toml", ".yaml", ".yml", ".json", ".cfg", ".ini"}

TEST_COMMAND = re.compile(
    r"(?:(?:uv|poetry) run )?(?:python[\d.]* -m )?"
    r"(?:pytest|unittest|doctest|mypy|ruff check|(?:npm|cargo|go) test|make (?:test|check))(?: [^|;&<>$\n]*)?"
)
_SCRIPT_COMMAND = re.compile(r"python[\d.]* [\w./-]+\.py(?: [^|;&<>$\n]*)?")
_FILE = re.compile(r"(?<![\w/.:~-])[\w./-]*\w\.[A-Za-z]\w{0,7}\b")
_CLAUSE = r"(?:^|[.?!:;,]\s+|\b(?:and|then|please|(?:can|could|would) you)\s+)"


def _phrases(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE | re.MULTILINE)


_EDIT = _phrases(
    _CLAUSE
    + r"(?:fix|repair|correct|implement|complete|finish|solve|rename|refactor|rewrite|move|add|remove|"
    r"replace|update|change|edit|extend|give(?! (?:me|us|an?|the)\b)|make(?! (?:an?|sure)\b))\b"
    r"(?! (?:no|nothing)\b)"
)
_CREATE = _phrases(_CLAUSE + r"(?:write|create|save|make|put)\b(?! (?:no|nothing|me)\b)|to a new\b")
_EDIT_TESTS = _phrases(
    r"\b(?:add|write|update|extend|rewrite|remove|rename) (?:\w+ ){0,3}(?:tests?\b|test_)|\brename\b"
)
_CODE = re.compile(r"\b(?:function|method|class|module|bug|[a-z]+_\w+|[a-z]+[A-Z]\w+)\b|\w\(\)")
_CELLS = _phrases(
    r"\b(?:add|insert|create|write|in|as|into) (?:(?:a|new|code|some|notebook) ){0,3}cells?\b(?! \[?\d)"
)
_WHOLE_NOTEBOOK = _phrases(r"\brun all\b|\btop to bottom\b|\b(?:fresh|new|clean) kernel\b")
_HANDS_OFF = _phrases(r"\b(?:do not|don't|without) (?:chang|edit|touch|modify)\w* (?:any|it\b|the files?\b)")
_HOW_TO = _phrases(
    r"\bhow (?:do|can|could|would|should) (?:I|you|we|one)\b|\bhow to\b|\ban example\b|"
    r"\bwhat(?: is|'s) the (?:syntax|command|code)\b|"
    r"\b(?:do not|don't|without) (?:run|execut)\w* (?:any|it\b)"
)
_FAILURE = _phrases(r"\b(?:fail|crash|rais|pass(?:es|ing)?\b|broken?\b|errors?\b|wrong\b|prints\b)")
_NEGATION = _phrases(r"\b(?:do not|don't|never|without|not) (?:re-?)?(?:run|us|execut|call)")
_QUANTITY = _phrases(
    r"\b(?:how (?:many|much)|the (?:mean|sum|total|share|range)|average|median|count|per ?cent\w*|"
    r"correlat\w+|deviation|highest|lowest|largest|smallest|maximum|minimum|outliers?|plot|chart|histogram)\b"
)


@dataclass(frozen=True)
class Intent:
    files: tuple[str, ...] = ()  # the file names in it, whether or not they exist
    edits: bool = False  # asks to change something
    creates: bool = False  # asks to write something, be it a file or only an answer
    explains: bool = False  # asks how a thing is done
    counts: bool = False  # asks for a figure or a plot
    command: str = ""  # the test or script that it names
    names_code: bool = False  # has an identifier, or a word such as "function"
    names_tests: bool = False
    edits_tests: bool = False
    names_failure: bool = False
    forbids_running: bool = False
    wants_cells: bool = False  # asks for the work to be left in the notebook
    wants_clean_run: bool = False  # speaks of running a notebook from the top


def read_intent(prompt: str) -> Intent:
    prose = re.sub(r"```.*?```", " ", prompt, flags=re.DOTALL)
    names = [it for it in _FILE.findall(prose) if PurePath(it).suffix.lower() in TEXT_FILES | DATA_FILES]
    may_change = not _HANDS_OFF.search(prose)
    edits, creates = (may_change and bool(verbs.search(prose)) for verbs in (_EDIT, _CREATE))
    explains = bool(_HOW_TO.search(prose)) and not edits and not (creates and names)
    may_run = not explains and not _NEGATION.search(prose)
    return Intent(
        tuple(dict.fromkeys(names)),
        edits,
        creates,
        explains,
        counts=bool(_QUANTITY.search(prose)),
        command=next(_commands(prose), "") if may_run else "",
        names_tests=may_run and bool(re.search(r"\b(?:py|unit)?tests?\b", prose, re.IGNORECASE)),
        names_code=bool(_CODE.search(prose)),
        edits_tests=bool(_EDIT_TESTS.search(prose)),
        names_failure=bool(_FAILURE.search(prose)),
        forbids_running=not may_run,
        wants_cells=may_run and bool(_CELLS.search(prose)),
        wants_clean_run=may_run and edits and bool(_WHOLE_NOTEBOOK.search(prose)),
    )


def _commands(prose: str) -> Iterator[str]:
    """A script may do anything, so it counts only where the user says to run it, or how it goes wrong."""
    for quoted in re.finditer(r"`([^`\n]+)`", prose):
        command, before, after = quoted[1].strip(), prose[: quoted.start()], prose[quoted.end() :]
        is_meant = before.lower().endswith("run ") or _FAILURE.search(" ".join(after.split()[:2]))
        if TEST_COMMAND.fullmatch(command) or (_SCRIPT_COMMAND.fullmatch(command) and is_meant):
            yield command


def is_test_file(path: PurePath) -> bool:
    return path.match("test_*.py") or path.match("*_test.py")
