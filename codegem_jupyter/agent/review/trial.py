"""A first call of new code that has no tests. The model writes it, so little of what it shows is proof.

What counts is an example that the user gave, and a crash inside the new code that nobody asked for.
"""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath

from codegem_jupyter.workspace.syntax import module_name

REQUEST = "Now call the new code once or twice with usual input. Assert each example that the request gives."
NEAR = 60  # characters between an example's input and its result

_FRAME = re.compile(r'^  File "(.+)", line \d+, in .*\n    (.*)', re.MULTILINE)
_CRASH = re.compile(
    r"^[\w.]*?((?:Attribute|Index|Key|Name|Parser|Recursion|Type|UnboundLocal|Value|ZeroDivision)Error)\b",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Trial:
    code: str
    modules: Sequence[str]  # the changed files
    request: str

    @classmethod
    def of(cls, code: str, modules: Sequence[str], request: str) -> "Trial":
        """Less the model's own copy of the code, and the results that it only expects."""
        try:
            tree = _Examples(request).visit(ast.parse(code))
        except (SyntaxError, ValueError, RecursionError):
            return cls(code, modules, request)
        body = [it for it in tree.body if not isinstance(it, ast.FunctionDef | ast.ClassDef)]
        imports = [f"from {name} import *" for name in map(module_name, modules) if name not in code]
        return cls("\n".join([*imports, *map(ast.unparse, body)]), modules, request)

    def shows_a_fault(self, output: str) -> bool:
        if not (frames := _FRAME.findall(output)):
            return False
        (_, called), (file, failed) = frames[0], frames[-1]
        is_inside = PurePath(file).name in (PurePath(name).name for name in self.modules)
        if called.startswith("assert "):
            return is_inside or "AssertionError" in output
        crash = _CRASH.search(output)
        return bool(is_inside and crash and crash[1] not in self.request and not failed.startswith("raise"))


class _Examples(ast.NodeTransformer):
    def __init__(self, request: str) -> None:
        self._request = re.sub(r"[`'\"]", "'", request)

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        match node.test:
            case ast.Compare(ast.Call(args=[_, *_] as given) as call, [ast.Eq()], [expected]):
                parts = (re.escape(ast.unparse(it)) for it in (*given, expected))
                if re.search(rf"(?<!\w){f'.{{1,{NEAR}}}?'.join(parts)}(?!\w)", self._request, re.DOTALL):
                    check = f"(got := {ast.unparse(call)}) == {ast.unparse(expected)}, f'it gave {{got!r}}'"
                    return ast.parse(f"assert {check}").body[0]
        value = node.test.left if isinstance(node.test, ast.Compare) else node.test
        return ast.Expr(ast.Call(ast.Name("print"), [value], []))
