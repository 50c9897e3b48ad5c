import re
from pathlib import Path

import pytest

from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.tools.mcp.config import ServerConfig

URL = "http://127.0.0.1:1/mcp"


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({}, "Give either `command`"),
        ({"command": "a", "url": URL}, "Give either `command`"),
        ({"command": "a", "arg": []}, "Unknown key 'arg'. Did you mean 'args'?"),
        ({"url": URL, "env": {}}, "Unknown key 'env'"),
        ({"command": ["a", "b"]}, "`command` takes text, not list"),
        ({"command": "a", "args": "-v"}, "`args` takes a list"),
        ({"command": "a", "tools": "sql"}, "`tools` takes a list"),
        ({"command": "a", "env": ["A=1"]}, "`env` takes a table"),
        ({"command": "a", "env": {"PORT": 80}}, "`env.PORT` takes text, not int"),
        ({"command": "a", "env": {"A": "${NOT_THERE}"}}, "NOT_THERE is not set"),
        ({"url": "localhost:8000"}, "http:// or https://"),
        ({"url": "http://a:b/"}, "http:// or https://"),
        ({"url": URL, "headers": {"Key": "hunter22\nX: 1"}}, "header 'Key' must be one line"),
        ({"url": URL, "auth": "gogle"}, "Did you mean 'google'?"),
        ({"url": "https://googleapis.com.example/mcp", "auth": "google"}, "sent only to"),
        ({"url": "http://bigquery.googleapis.com/mcp", "auth": "google"}, "sent only to"),
    ],
)
def test_a_bad_entry_is_named_with_its_cure(entry, message):
    with pytest.raises(CodeGemError, match=re.escape(message)) as caught:
        ServerConfig.parse("shop", entry)
    assert str(caught.value).startswith("In mcp_servers['shop']: ")
    assert "hunter22" not in str(caught.value)


def test_a_name_must_suit_a_tool():
    with pytest.raises(CodeGemError, match="A server's name is a letter"):
        ServerConfig.parse("my shop", {"command": "a"})


def test_paths_are_taken_for_text():
    config = ServerConfig.parse("shop", {"command": Path("run"), "args": (Path("a.py"),)})
    assert (config.command, config.args) == ("run", ["a.py"])
