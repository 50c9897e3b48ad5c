"""Tool calls as fenced blocks, for small models: no code is ever escaped into a JSON string."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from codegem_jupyter.messages import Message, Reply, Request, ToolCall, ToolResult, ToolSpec, UserMessage
from codegem_jupyter.models.calls import make_call
from codegem_jupyter.models.protocols.client import ChatRequest

INSTRUCTIONS = """\
You have three ways to reply.
1. To compute or look at something, reply with one `python` or `bash` block and nothing else. It runs, and \
you get its output. The user's variables are already defined in it: use them, and never make up data. \
Write short code with no comments, do only what is asked, and print each result with a label. In pandas, \
std and var are those of a sample: for the population, pass ddof=0. Leave missing values out, and fill \
them only if asked to.
2. To create or change a file, write `File: PATH` and then a block with its new content. For a Python file \
that exists, give only the imports and the whole functions that change; for a notebook, only those cells. \
To replace other text, fill the block with `<<<<<<< SEARCH`, the old lines, `=======`, the new lines and \
`>>>>>>> REPLACE`.
3. To answer, write a sentence or two. Copy every figure from the output, with up to four decimals unless \
asked otherwise. A block inside an answer does not run."""

# A small model copies the manner of these more faithfully than it follows instructions.
_EXAMPLES = (
    UserMessage(
        "trips: pandas.DataFrame (120, 4)\n'km' float64, 4 missing\n'city' str: 'Oslo', 'Lima'\n"
        "Other columns: day, minutes\n\n"
        "How long is the mean trip in each city, and what share of trips is over 5 km?"
    ),
    Reply(
        "```python\nkm = trips['km'].dropna()\nprint(trips.groupby('city')['km'].mean())\n"
        "print('per cent over 5 km:', (km > 5).mean() * 100)\n```"
    ),
    UserMessage("Output:\ncity\nLima    7.4125\nOslo    11.28\nper cent over 5 km: 62.5"),
    Reply("The mean trip is 7.4125 km in Lima and 11.28 km in Oslo, and 62.5% of trips are over 5 km."),
    UserMessage(
        "Add a column speed in km per hour. Leave out the trips of under 2 minutes. "
        "How many go, and how does the median speed change?"
    ),
    Reply(
        "```python\ntrips['speed'] = trips['km'] / (trips['minutes'] / 60)\n"
        "is_short = trips['minutes'] < 2\nkept = trips[~is_short]\n"
        "print('left out:', is_short.sum(), 'kept:', len(kept))\n"
        "print('median before:', trips['speed'].median())\n"
        "print('median after:', kept['speed'].median())\n```"
    ),
    UserMessage("Output:\nleft out: 13 kept: 107\nmedian before: 24.518333\nmedian after: 22.907143"),
    Reply("13 trips go and 107 stay, and the median speed falls from 24.5183 to 22.9071 km per hour."),
)

_OWN_FORM = ("python", "bash", "write", "edit")
_LANGUAGES = {"py": "python", "python3": "python", "sh": "bash", "shell": "bash"}
_FENCE = re.compile(r"(`{3,})[ \t]*([\w.+-]*)[^`]*")
_HEADER = re.compile(r"^\W{0,4}File:[ *`]*([^\n*`]+?)[ *`:]*\n\s*\Z", re.MULTILINE)
_ANNOUNCEMENT = re.compile(r"\b(?:Let me|Let's|I'll|I will)\b(?! (?:show|explain|illustrate))[^\n]*\s*\Z")
_REPLACEMENT = re.compile(r"^<{5,} SEARCH\n(.*?)^={5,}\n(.*?)^>{5,} REPLACE$", re.MULTILINE | re.DOTALL)
# By the tool that is due: how its reply opens, what the model is told, and llama.cpp's grammar for it.
_LEADS = {
    "python": (
        "```python",
        "The data is loaded. Reply with a few lines of Python that print the answer.",
        r'root ::= "```python\n" (([^#`\n] [^\n]*)? "\n")+ "```" "\n"{0,2}',
    ),
    "write": (
        "File: ",
        "Reply with `File: PATH` and a block of the code that changes, with no comments.",
        "root ::= files",
    ),
    "finish": ("File: ", "", 'root ::= files | "Nothing more needs to change."'),
    "diagnose": (
        "Cause: ",
        "Say in one line after `Cause:` what the code gets wrong. "
        "Then give `File: PATH` and the corrected code.",
        r'root ::= "Cause: " [^\n]{20,400} "\n"{1,2} files',
    ),
}
# A few free characters may follow the last file, or a model that wants to go on in prose must begin another.
_GRAMMAR = r"""
files ::= file ("\n"{1,2} file)* "\n"{0,2} ("\n" [^\n]{1,12})?
file ::= "File: " path "\n```" [a-z]* "\n" (line | "```" [a-z]+ "\n" line* "```\n")+ "```"
line ::= ("`"? [^`\n] [^\n]*)? "\n"
"""


@dataclass(frozen=True)
class _Block:
    lead_in: str  # the text since the block before
    language: str
    body: str
    end: int


def fitted(chat: ChatRequest, request: Request, *, can_constrain: bool) -> ChatRequest:
    """`question` with the instructions, and held to the kind of block that is due."""
    if not request.tools:
        return chat
    # CodeGem itself puts such a model's code into cells, which spares it the choice between two tools.
    others = "\n".join(_describe(tool) for tool in request.tools if tool.name not in (*_OWN_FORM, "run"))
    system = f"{request.system}\n\n{INSTRUCTIONS}"
    system += others and f"\nThese run like `bash`, as a block with the tool's name:\n{others}"
    opening, _, rule = _LEADS.get(request.lead, ("", "", ""))
    history = pairwise([*_EXAMPLES, *chat.messages, Reply(opening)])
    messages = [_with_reminder(message, following) for message, following in history]
    path = " | ".join(json.dumps(path, ensure_ascii=False) for path in request.paths) or r"[^ \n`]+"
    grammar = f"{rule}{_GRAMMAR}path ::= {path}\n" if rule and can_constrain else ""
    if chat.model.traits.tool_mode != "code" and isinstance(first := messages[0], UserMessage):
        # It is here for lack of native calls, and such a template mostly has no system role either.
        system, messages[0] = "", replace(first, context=system)
    return replace(chat, system=system, messages=messages, grammar=grammar)


def _with_reminder(message: Message, following: Message) -> Message:
    """It stays in the history, or the server's cache would end before it."""
    for opening, reminder, _ in _LEADS.values():
        if isinstance(message, UserMessage) and following.text.startswith(opening):
            return UserMessage(f"{message.text}\n\n[{reminder}]", images=message.images)
    return message


def _describe(tool: ToolSpec) -> str:
    if argument := _only_argument(tool):
        return f"- `{tool.name}`, holding the {argument}: {tool.description}"
    return f"- `{tool.name}`, holding JSON for {json.dumps(tool.parameters)}: {tool.description}"


def _only_argument(tool: ToolSpec) -> str:
    match tool.parameters.get("required"):
        case [str(name)] if tool.parameters["properties"][name].get("type") == "string":
            return name
    return ""


def as_plain(message: Message) -> UserMessage | Reply:
    """`message` with no call or result in it: as the model would have written it, or as the user's words."""
    match message:
        case ToolResult():
            heading = "Error" if message.failed else "Output"
            return UserMessage(f"{heading}:\n{message.text}", images=message.images)
        case Reply():
            return Reply(
                message.written or "\n".join(filter(None, [message.text, *map(_spell, message.calls)]))
            )
    return message


def _spell(call: ToolCall) -> str:
    match call.name, call.arguments:
        case ("python" | "bash", {"code": body} | {"command": body}):
            return f"```{call.name}\n{body}\n```"
        case "write", {"path": path, "content": content}:
            return f"File: {path}\n```\n{content}```"
    return f"```{call.name}\n{json.dumps(call.arguments, ensure_ascii=False)}\n```"


def is_in_block(text: str) -> bool:
    """Whether `text` breaks off inside a block."""
    blocks = list(_blocks(text))
    return "```" in text[blocks[-1].end if blocks else 0 :]


def decode(reply: Reply, request: Request) -> Reply:
    """The calls that the text of `reply` spells. What follows them is dropped, as it can only be a guess."""
    text = reply.text.replace("\r\n", "\n")
    blocks = [_with_header(block, request) for block in _blocks(text)]
    if not blocks or not request.tools or (request.must_answer and not request.lead):
        return reply
    if not request.explains and (files := [block for block in blocks if _HEADER.search(block.lead_in)]):
        calls = [call for block in files for call in _file_calls(block)]
        narration, end = _HEADER.sub("", blocks[0].lead_in), files[-1].end
    elif (call := _call(blocks[0], request.tools)) and _is_meant_to_run(call, blocks[0], text, request):
        calls, narration, end = [call], blocks[0].lead_in, blocks[0].end
    else:
        return reply
    return replace(reply, text=narration.strip(), calls=tuple(calls), written=text[:end].strip(), native=None)


def _with_header(block: _Block, request: Request) -> _Block:
    """With no grammar to hold it, a model that is to write names the file in a comment."""
    found = re.match(r"# (?:File: )?(\S+)\n", block.body)
    if request.lead and found and found[1] in request.paths:
        return replace(block, lead_in=f"{block.lead_in}\nFile: {found[1]}\n", body=block.body[found.end() :])
    return block


def _is_meant_to_run(call: ToolCall, block: _Block, text: str, request: Request) -> bool:
    """A block amid prose only illustrates, unless it was asked for or announced."""
    if request.lead == call.name:
        return True
    if request.explains and call.name not in ("read", "search"):
        return False
    if block.lead_in.strip():
        return bool(_ANNOUNCEMENT.search(block.lead_in))
    return text[block.end :].lstrip()[:3] in ("", "```")


def _call(block: _Block, tools: Sequence[ToolSpec]) -> ToolCall | None:
    name = _LANGUAGES.get(block.language, block.language)
    if (tool := next((tool for tool in tools if tool.name == name), None)) is None:
        return None
    body, argument = block.body.strip("\n"), _only_argument(tool)
    if not argument or (name not in _OWN_FORM and body.startswith('{"')):
        return make_call(name, body)
    return make_call(name, {argument: body})


def _file_calls(block: _Block) -> list[ToolCall]:
    path = _HEADER.findall(block.lead_in)[-1]
    if pairs := _REPLACEMENT.findall(block.body):
        return [make_call("edit", {"path": path, "old": old, "new": new}) for old, new in pairs]
    return [make_call("write", {"path": path, "content": block.body, "merge": True})]


def _blocks(text: str) -> Iterator[_Block]:
    """The closed blocks. One in a language may stand inside another, as in a README."""
    fence = language = ""
    depth = position = after_last = start = body_start = 0
    for line in text.split("\n"):
        end = position + len(line)
        if found := _FENCE.fullmatch(line.rstrip()):
            if not depth:
                fence, language, start, body_start, depth = found[1], found[2].lower(), position, end + 1, 1
            elif len(found[1]) >= len(fence):
                depth += 1 if found[2] else -1
                if not depth:
                    yield _Block(text[after_last:start], language, text[body_start:position], end)
                    after_last = end
        position = end + 1
