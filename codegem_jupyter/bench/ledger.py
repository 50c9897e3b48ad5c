"""The results file: one line of JSON for each finished run, from which a stopped bench goes on."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from codegem_jupyter.bench.plan import Trial
from codegem_jupyter.bench.scores import Run
from codegem_jupyter.errors import CodeGemError, refuse_newer

VERSION = 2
_SINCE_2 = ("invented", "false_claims", "uncached", "transcript")
_LINE_START = '{"version": '


class Ledger:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(path).expanduser().absolute()
        self._runs: dict[tuple[str, str, int, str], Run] = {}
        if self._path.exists() and not self._path.is_file():
            raise CodeGemError(f"{self._path} is not a file. Name one for the results, such as runs.jsonl.")
        # Opened for writing now, so that a bad path costs no run.
        with self._reporting(), self._path.open("a+", encoding="utf-8-sig", errors="replace") as file:
            file.seek(0)
            line = "\n"
            for number, line in enumerate(file, 1):
                self._take(line.strip(), number)
        self._separator = "" if line.endswith("\n") else "\n"

    def find(self, trial: Trial) -> Run | None:
        return self._runs.get(trial.key)

    def add(self, trial: Trial, run: Run) -> None:
        record = {"version": VERSION, **run._asdict(), "conditions": trial.conditions}
        with self._reporting(), self._path.open("a", encoding="utf-8") as file:
            file.write(f"{self._separator}{json.dumps(record)}\n")
        self._separator = ""

    def _take(self, line: str, number: int) -> None:
        try:
            record = json.loads(line)
            refuse_newer(self._path, version := record["version"], VERSION)
            run = Run(**{name: record[name] for name in Run._fields if version > 1 or name not in _SINCE_2})
            self._runs[run.model, run.task, run.repeat, record["conditions"]] = run
        except (ValueError, LookupError, TypeError, RecursionError) as error:
            was_cut_off = isinstance(error, ValueError) and _LINE_START.startswith(line[: len(_LINE_START)])
            if not was_cut_off:
                raise CodeGemError(
                    f"Line {number} of {self._path} is no bench result. Name a new file, or remove that line."
                ) from None

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise CodeGemError(f"Cannot keep results in {self._path}: {error.strerror}.") from None
