import json

import pytest
from support.file_tools import code_cell, printed, save_notebook

from codegem_jupyter.errors import ToolError
from codegem_jupyter.secrets import KEY_VARIABLES, Secrets, child_environment
from codegem_jupyter.settings import Settings

VALUE = "dummy-9920-value"


def knowing(**variables):
    secrets = Secrets()
    secrets.learn(variables)
    return secrets


@pytest.mark.parametrize(
    "name", ["GEMINI_API_KEY", "PGPASSWORD", "hf_token", "SECRET_KEY_BASE", "MYSQL_PWD", "apiKey", "DB_PASS"]
)
def test_a_value_under_a_secret_name_is_masked(name):
    secrets = knowing(**{name: VALUE})
    masked = secrets.mask(f"a{VALUE}b")
    assert masked == secrets.mask(masked) == f"a[secret:{name}]b"


def test_ordinary_code_and_data_pass_unchanged(tmp_path):
    variables = dict.fromkeys(
        ["PWD", "OLDPWD", "TOKENIZERS_PARALLELISM", "TOKEN_FILE", "KEY_PATH", "SSH_AUTH_SOCK", "SORT_KEY"],
        "some/plain_value",
    )
    variables |= {"PRIMARY_KEY": "some/plain_value"}
    variables |= {"DB_PASSWORD": "postgres", "SECRET": "password", "PIN_TOKEN": "10000000", "KEY": "short-1"}
    variables |= {"GOOGLE_APPLICATION_CREDENTIALS": str(tmp_path), "API_KEY": "${OTHER_KEY}"}
    variables |= {"DATABASE_URL": "postgres://app:postgres@db"}
    code = """
        import postgres  # some/plain_value ${OTHER_KEY} short-1
        connect(password=password, driver="postgres", rows=10000000)
        DATABASE_URL=postgres://db/shop
        f"postgres://{user}:{password}@{host}" "redis://:%s@h" ftp://$USER:$PASS@h ftp://me:<password>@h
        http://user:password@host mysql://u:****@h r"://([^:]+):([^@]+)@" ssh://git@example.org:22/a
        http://localhost:8888?to=ann@example.org http://example.org:80,ann@example.org
        bolt://neo4j:$NEO4J_PASSWORD@h docker://alpine:3.18@sha256:0a1b
    """
    assert knowing(**variables).mask(f"{code}{tmp_path}") == f"{code}{tmp_path}"


@pytest.mark.parametrize(
    "text", ["DB_PASSWORD=sunshine", "{'DB_PASSWORD': 'sunshine'}", 'password="sunshine"', "a\nsunshine\n"]
)
def test_a_dictionary_word_is_masked_where_it_is_a_password(text):
    assert knowing(DB_PASSWORD="sunshine").mask(text) == text.replace("sunshine", "[secret:DB_PASSWORD]")


def test_a_dictionary_word_is_masked_under_each_of_its_names():
    secrets = knowing(DATABASE_URL="db://app:sunshine@h", DB_PASS="sunshine", cache_secret="sunshine")
    text = "DB_PASS=sunshine\ncache_secret=sunshine\n  MYSQL_ROOT_PASSWORD: sunshine\n"
    assert "sunshine" not in secrets.mask(text)


def test_url_passwords_are_masked_without_being_known():
    masked = Secrets().mask("postgres://ann:p@ss1@db.example.org/x redis://:abc@cache")
    assert masked == Secrets().mask(masked)
    assert masked.count("[secret:url-") == 2
    assert not any(part in masked for part in ("p@", "ss1", "abc"))
    assert knowing(DB_URL="x://ann:one%40two3@db").mask("one@two3") != "one@two3"


def test_escaped_overlapping_and_many_lined_values():
    key = "-----BEGIN KEY-----\nMIIEvQIBADANBg1\nkqhkiG9w0BAQEF2\n-----END KEY-----"
    account = '{"private_key": "zz-top-1"}'
    secrets = knowing(
        A_TOKEN='zz"1\\é-zz', B_TOKEN="abcd-1234", C_TOKEN="1234-wxyz", KEY=key, CREDENTIALS=account
    )
    assert "zz" not in secrets.mask(json.dumps('zz"1\\é-zz') + repr('zz"1\\é-zz') + account)
    assert secrets.mask("abcd-1234-wxyz") == "[secret:B_TOKEN]"
    assert secrets.mask(key).split("\n")[1:3] == ["[secret:KEY]", "[secret:KEY-2]"]


def test_env_files_as_people_write_them(tmp_path):
    lines = [
        "\ufeffA_KEY=value-001",
        "export B_KEY = 'value 002'",
        'C_KEY="value#003" # why',
        "D_KEY=value-004 # why",
        "UNSET_KEY= # fill this in",
    ]
    (tmp_path / ".env").write_text("\r\n".join(lines))
    (tmp_path / ".env.local").mkdir()
    secrets = Secrets.find(Settings(), tmp_path)
    assert "value" not in secrets.mask("value-001 value 002 value#003 value-004")
    assert secrets.mask("# fill this in") == "# fill this in"
    assert secrets == Secrets.find(Settings(), tmp_path)
    (tmp_path / ".envrc").write_text("export E_KEY=value-005")
    secrets.refresh()
    assert secrets.mask("value-005") == "[secret:E_KEY]"


@pytest.mark.parametrize("name", [".env.test", "prod.env", "backend/.env"])
def test_other_env_files_are_known_before_a_command_prints_them(tmp_path, name):
    (tmp_path / "backend").mkdir()
    (tmp_path / name).write_text(f"A_TOKEN={VALUE}")
    assert Secrets.find(Settings(), tmp_path).mask(VALUE) == "[secret:A_TOKEN]"


def test_children_get_no_provider_key(monkeypatch):
    for name in (*KEY_VARIABLES, "DB_PASSWORD"):
        monkeypatch.setenv(name, VALUE)
    assert [name for name, value in child_environment().items() if value == VALUE] == ["DB_PASSWORD"]


def test_the_secrets_of_mcp_servers_are_known(file_tools):
    server = {"headers": {"Authorization": "Bearer value-001"}, "env": {"TOKEN": "value-002", "N": 1}}
    file_tools.begin_turn(mcp_servers={"a": server, "b": {"url": "http://u:value-003@h", "env": 1}})
    assert "value" not in file_tools.context.secrets.mask("value-001 value-002 value-003")


@pytest.fixture
def settings_file(file_tools, project):
    (project / ".env").write_text(f"DB_PASSWORD={VALUE}\n")
    (project / "settings.py").write_text(f"password = '{VALUE}'\nurl = 'db://ann:hunter2@old'\n")
    file_tools.begin_turn(output_limit=2_000)
    return project / "settings.py"


async def test_no_result_shows_any_part_of_a_secret(file_tools, project, settings_file):
    (project / "sub").mkdir()
    (project / "sub/.env").write_text("OTHER_TOKEN=dummy-other")
    (project / "long").write_text(VALUE * 999 + "needle" + VALUE * 999)
    save_notebook(project / "n.ipynb", code_cell("a", VALUE, printed("x" * 154 + VALUE)))
    outcomes = [await file_tools.read(path) for path in (".env", "sub/.env", "long", "n.ipynb")]
    outcomes += [await file_tools.search(*query) for query in (["(?i)password|needle"], ["PASS", ".env"])]
    outcomes += [await file_tools.edit("settings.py", "password", "word")]
    with pytest.raises(ToolError, match="nearest") as miss:
        await file_tools.edit("settings.py", "word = '[secret:DB_PASSWORD]';", "")
    shown = repr((outcomes, miss.value, file_tools.diff("turn")))
    assert "[secret:DB_PASSWORD]" in shown
    assert not any(part in shown for part in ("dummy", "9920", "hunter2"))


async def test_edits_through_masks_reach_the_real_bytes(file_tools, settings_file):
    seen = (await file_tools.read("settings.py")).text
    await file_tools.edit("settings.py", seen, seen.replace("password =", "word ="))
    await file_tools.write("settings.py", seen.replace("@old", "@new"))
    assert settings_file.read_text() == f"password = '{VALUE}'\nurl = 'db://ann:hunter2@new'\n"


async def test_a_mask_is_never_written_and_a_secret_never_cut_open(file_tools, project, settings_file):
    before, seen = settings_file.read_text(), (await file_tools.read("settings.py")).text
    for name in ("copy.py", "copy.ipynb"):
        with pytest.raises(ToolError, match="stands for a secret"):
            await file_tools.write(name, seen)
    with pytest.raises(ToolError, match="is not in"):
        await file_tools.edit("settings.py", "9920", "")
    with pytest.raises(ToolError, match="expose a password"):
        await file_tools.edit("settings.py", "db://", "")
    assert settings_file.read_text() == before


async def test_text_that_only_looks_like_a_mask_can_be_edited(file_tools, project):
    (project / "doc").write_text("It shows [secret:NAME].")
    await file_tools.edit("doc", "shows [secret:NAME]", "prints [secret:NAME]")
    assert (project / "doc").read_text() == "It prints [secret:NAME]."
