"""Pickling what cells and calls have defined."""

from types import FunctionType
from typing import Any

import cloudpickle


class CellPickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, FunctionType) and value.__globals__.get("__name__") == "__main__":
            # As in the kernel, a cell's function shares its globals with the code that calls it.
            self.globals_ref[id(value.__globals__)] = _MainGlobals()
        return super().reducer_override(value)


class _MainGlobals:
    """Unpickles as the globals in which the code will run."""

    def __reduce__(self) -> tuple[Any, ...]:
        return eval, ("vars(__import__('__main__'))",)
