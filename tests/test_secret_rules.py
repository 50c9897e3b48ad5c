"""What counts as a secret by its shape or its position, and what passes."""

import json
import random
import re
import string
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support.file_tools import code_cell, printed, save_notebook, saved_sources

from codegem_jupyter.errors import ToolError
from codegem_jupyter.secrets import Secrets, is_credentials_file
from codegem_jupyter.settings import Settings


def noise(length, alphabet=string.ascii_letters + string.digits, seed=0):
    """Keys are made here, so that no scanner takes this file for a leak."""
    return "".join(random.Random(f"{length} {seed}").choices(alphabet, k=length))


KEY, HEX = noise(32), noise(32, "0123456789abcdef")
UUID = "3f2b8c1e-9a4d-4e7b-b2c6-5d1a0e8f7c93"
PEM_LINES = [noise(64, seed=row) for row in range(5)] + ["Qw=="]
PEM = "\n".join(["-----BEGIN PRIVATE KEY-----", *PEM_LINES, "-----END PRIVATE KEY-----"])
SHAPES = [
    "AIza" + noise(35),
    "sk-" + noise(48),
    "sk-ant-api03-" + noise(90),
    "sk-proj-" + noise(120),
    "hf_" + noise(34, string.ascii_letters),
    "gsk_" + noise(52),
    "dapi" + HEX,
    "ghp_" + noise(36),
    "github_pat_" + noise(82),
    "glpat-" + noise(20),
    "AKIA" + noise(16, string.ascii_uppercase + "234567"),
    "xoxb-1234567890-1234567890123-" + noise(24),
    "sk_live_" + noise(99),
    "pypi-AgEIcHlwaS5vcmc" + noise(90),
    f"SG.{noise(22)}.{noise(43)}",
    f"eyJ{noise(30)}.eyJ{noise(60)}.{noise(43)}",
    f"123456789:{noise(35)}",
]
POSITIONS = [
    ('password="§"', "sunshine"),
    ("connect(host='db', password='§')", "p@ss w0rd!"),
    ('passphrase = "§"', "correct horse battery staple"),
    ('if password == "§":', "hunter2"),
    ('api_key="§"', "sk-abc123xyz"),
    ('api_key: str = "§"', UUID),
    ('client_secret = (\n    "§"\n)', KEY),
    ('JWT_SECRET = "§"', "purple-monkey-dishwasher"),
    ('WEATHER_KEY = "§"', HEX),
    ('token = "§"', HEX),
    ('token = "§"', noise(32, string.ascii_lowercase)),
    ('api_key = "§"', f"+{KEY}"),
    ('os.environ["WANDB_API_KEY"] = "§"', HEX),
    ('os.getenv("API_KEY", "§")', KEY),
    ('requests.get(url, auth=("ann", "§"))', "hunter2"),
    ('headers = {"Authorization": "Bearer §"}', KEY),
    ("curl -H 'Authorization: Bearer §' example.org", KEY),
    ("curl -H 'X-Api-Key: §'", HEX),
    ("%env MY_TOKEN=§", KEY),
    ("%env MY_TOKEN §", KEY),
    ("mysql --password=§ shop", "sunshine"),
    ("login --token § --quiet", KEY),
    ('{"db": {"password": "§", "port": 5432}}', 'a\\"b-77'),
    ('{"accessToken":"§"}', KEY),
    ('{"username":"ann","key":"§"}', HEX),
    ('"source": ["api_key = \\"§\\"\\n"]', KEY),
    ("db:\n  password: §\n  port: 5432", "sunshine"),
    ("db:\r\n  password: §  # for now\r\n", "p@s&w0,rd(!"),
    ("  password: §", "secret123"),
    ("  api_key: §", "zq9920wxyzk"),
    ("  - POSTGRES_PASSWORD=§", "sunshine"),
    ("[default]\naws_secret_access_key = §\n", f"{noise(20)}/{noise(10)}+{noise(8)}"),
    ("[db]\npassword = §\n", "hunter2"),
    ("# API_KEY=§", KEY),
    ("<password>§</password>", "hunter2"),
    ("Server=db;Uid=sa;Pwd=§;Encrypt=yes", "sunshine"),
    ('conn = "Server=db;Password=§;"', "Tr0ub4dor!x"),
    ('psycopg2.connect("host=db password=§ user=ann")', "hunter2"),
    ("AccountName=shop;AccountKey=§;EndpointSuffix=core.windows.net", noise(86) + "=="),
    ("https://example.org/v1?q=rain&api_key=§&units=si", HEX),
    ("https://hooks.slack.com/services/T01/B02/§", noise(24)),
    ("密码 İ password='§'", "hunter2"),
]
ORDINARY = f"""
    JOIN_KEY=customer_id
    AUTH_REGION=us-east-1
    sorted(rows, key="name")
    token = tokenizer.eos_token
    eos_token = "<|endoftext|>"
    {{"token": "unbelievable", "key": "{KEY}", "next_page_token": "{KEY}"}}
    max_tokens=100000000
    commit {noise(40, "0123456789abcdef")}
    id,hash\n{UUID},{HEX}
    cache_key = "{HEX}"; run_key = "{UUID}"; task_key = "getitem-{HEX}"
    password = getpass.getpass("Password: ")
    password = os.environ["DB_PASSWORD"]
    password: str
    password: SecretStr
    password: Optional[str] = None
    password: The password of the account.
    connect(user=user, password=password1)
    password = form.password2
    api_key = f"{{prefix}}-{{suffix}}"
    api_key = "YOUR_API_KEY"
    api_key = "not-needed"
    api_key_env = "OPENAI_API_KEY"
    password: ${{{{ secrets.DB_PASSWORD }}}}
    labels = {{"password": "Enter your password"}}
    columns = ["password", "username"]
    print("password: " + password + "!")
    private_key = "keys/server.pem"
    model_key = "meta-llama/Llama-3.1-8B-Instruct-Q4_K_M"
    [secret:API_TOKEN]text [secret:API_TOKEN]text
    PWD=/home/ann/project
    error: --password requires a value
    <div class="sk-toggleable__label-arrow-container">
    if line == "-----BEGIN PRIVATE KEY-----":
""".splitlines()


@pytest.mark.parametrize("key", SHAPES, ids=lambda key: key[:10])
def test_a_key_is_known_by_its_shape(key):
    mask = Secrets().mask(key)
    assert mask.startswith("[secret:")
    for text in ("use(§)", "a,§,b", "It is §.", "密钥§是", '"a\\n§"'):
        assert Secrets().mask(text.replace("§", key)) == text.replace("§", mask)


@pytest.mark.parametrize(("text", "value"), POSITIONS)
def test_a_value_is_known_by_its_position(text, value):
    start = text.index("§")
    assert [span[:2] for span in Secrets().spans(text.replace("§", value))] == [(start, start + len(value))]


@pytest.mark.parametrize("line", ORDINARY)
def test_ordinary_code_and_data_pass(line):
    assert Secrets().mask(line) == line


@pytest.mark.parametrize("spell", [str, json.dumps, repr, lambda pem: pem.replace("\n", '\\n"\r\n    "')])
def test_a_private_key_is_masked_line_by_line(spell):
    masked = Secrets().mask(spell(PEM))
    assert not any(line in masked for line in PEM_LINES)
    assert masked.count("\n") == spell(PEM).count("\n")
    assert Secrets().unmask(masked, spell(PEM)) == spell(PEM)


def test_ordinary_settings_in_an_env_file_pass_and_commented_secrets_do_not(project):
    settings = "JOIN_KEY=customer_id\nAUTH_REGION=us-east-1\nLOOKUP_KEY=orderDate\nAUTH_SCOPE=read_only_v2\n"
    (project / ".env").write_text(f'{settings}# API_KEY=old-9920-value\n# A="it\nAPI_KEY="new-9920-value"\n')
    secrets = Secrets.find(Settings(), project)
    assert secrets.mask(settings) == settings
    assert secrets.mask("new-9920-value old-9920-value") == "[secret:API_KEY] [secret:API_KEY-2]"


def test_credentials_files_are_known_by_name_and_folder():
    yes = """.streamlit/secrets.toml service-account.json shop-412345-0a1b2c3d4e5f.json .kaggle/kaggle.json
        .aws/credentials id_rsa .ssh/work .netrc .pypirc .pgpass server.pem tls.key client_secret_1.json
        .kube/config .docker/config.json .cache/huggingface/token prod.secrets.yaml Credentials.JSON"""
    no = """config.yaml id_rsa.pub .ssh/known_hosts secrets.py credentials.py secrets.example.toml cacert.pem
        tokenizer.json tokens.json keys.csv docs/secrets.md .aws/config .env credentials/readme.md"""
    names = yes.split() + no.split()
    assert [name for name in names if is_credentials_file(Path("/nowhere", name))] == yes.split()


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        (".streamlit/secrets.toml", '[keys]\nweather = "§"\n', KEY),
        ("kaggle.json", '{"key": "§"}', HEX),
        (".aws/credentials", "[default]\naws_secret_access_key = §\n", KEY),
        (".netrc", "machine example.org login ann password §\n", "sunshine"),
        (".pgpass", "db:5432:shop:ann:§\n", "hunter2-9920"),
        (".pypirc", "[pypi]\npassword = §\n", "sunshine"),
    ],
)
async def test_a_credentials_file_is_masked_and_not_searched(file_tools, project, name, text, value):
    (project / name).parent.mkdir(exist_ok=True)
    (project / name).write_text(text.replace("§", value))
    file_tools.begin_turn()
    assert value not in file_tools.context.secrets.mask(value)
    assert value not in (await file_tools.read(name)).text
    assert (await file_tools.search(value)).text.startswith("No match")
    assert Path(name).name not in (await file_tools.search("*", files=True)).text


async def test_a_part_of_a_file_shows_no_secret_that_only_the_whole_gives_away(file_tools, project):
    (project / "a.py").write_text(f'SIGNER = """{PEM}"""\n')
    (project / "b.ini").write_text("[db]\npassword = sunshine\n")
    assert PEM_LINES[2] not in (await file_tools.search(PEM_LINES[2][:5])).text
    assert "sunshine" not in (await file_tools.search("password")).text
    assert PEM_LINES[2] not in (await file_tools.read("a.py", offset=4, limit=1)).text


@pytest.mark.parametrize(
    "output",
    [
        "[db]\nuser = ann\npassword = sunshine\n",
        "[db]\r\npassword=sunshine ; the old one\r\n",
        '[remote "x"]\n\tuser = ann\n\tpassword = sunshine\n',
        "db.password = sunshine and rain\n",
        "conf/app.ini:3:password = sunshine\n",
        "     3\tpassword = sunshine\n",
    ],
)
def test_a_plain_word_in_a_printed_ini_file_is_masked(output):
    assert re.sub(r"\[secret:\w+\]", "", Secrets().mask(output)) == re.sub("sunshine( and rain)?", "", output)


@pytest.mark.parametrize(
    "code", ["def f(word):\n    password = word\n", "password = None", "password = one or other"]
)
def test_a_variable_is_no_password(code):
    assert Secrets().mask(code) == code


def test_a_password_that_code_reads_from_an_ini_file_is_known_beforehand(project):
    (project / "app.ini").write_text("[db]\npassword = sunshine\n")
    assert "sunshine" not in Secrets.find(Settings(), project).mask("sunshine\n")


async def test_what_one_turn_read_is_masked_when_the_next_prints_it_bare(file_tools, project):
    (project / "config.yaml").write_text(f"api_key: {KEY}\npassword: postgres\n")
    await file_tools.read("config.yaml")
    file_tools.begin_turn("next")
    mask = file_tools.context.secrets.mask
    assert KEY not in mask(f"got {KEY}!")
    assert mask("postgres\n") != "postgres\n"
    assert mask("import postgres") == "import postgres"


async def test_edits_keep_the_real_bytes_of_two_secrets_under_one_name(file_tools, project):
    text = f"dev:\n  password: hunter2\nprod:\n  password: Tr0ub4dor\n  hook: {SHAPES[0]}\n"
    (project / "config.yaml").write_text(text)
    seen = (await file_tools.read("config.yaml")).text
    assert seen.count("[secret:") == 3
    await file_tools.edit("config.yaml", seen, seen.replace("prod", "live"))
    with pytest.raises(ToolError, match="would expose"):
        await file_tools.edit("config.yaml", "live:\n  password", "live:\n  word")
    with pytest.raises(ToolError, match="stands for a secret"):
        await file_tools.write("copy.yaml", seen)
    assert (project / "config.yaml").read_text() == text.replace("prod", "live")


async def test_a_key_in_a_cell_is_masked_in_its_output_and_survives_an_edit(file_tools, project):
    source = f'api_key = "{KEY}"\nprint(api_key)'
    path = save_notebook(project / "n.ipynb", code_cell("a", source, printed(KEY)))
    seen = (await file_tools.read("n.ipynb")).text
    assert KEY not in file_tools.context.secrets.mask(seen)  # as every result is
    line = seen.splitlines()[1]
    with pytest.raises(ToolError, match="would expose"):
        await file_tools.edit("n.ipynb", line, line.replace("api_key", "x"))
    await file_tools.edit("n.ipynb", line, f"{line}  # mine")
    assert saved_sources(path) == [source.replace('"\n', '"  # mine\n')]


@pytest.mark.parametrize("seed", range(40))
def test_masks_round_trip_whatever_surrounds_them(seed):
    chance = random.Random(seed)
    values = [noise(chance.randrange(24, 60), seed=f"{seed} {row}") for row in range(6)]
    places = [text for text, value in POSITIONS if value == KEY]
    lines = [chance.choice(places).replace("§", value) for value in values]
    lines += [*chance.sample(ORDINARY, 8), *chance.sample(SHAPES, 2), PEM, f"print({values[0]})"]
    chance.shuffle(lines)
    text = chance.choice(["\n", "\r\n"]).join(lines)
    masked = Secrets().mask(text)
    assert not any(value in masked for value in (*values, *SHAPES, *PEM_LINES))
    assert masked.count("\n") == text.count("\n")
    assert Secrets().mask(masked) == masked
    assert Secrets().unmask(masked, text) == text
    row = chance.randrange(text.count("\n"))
    assert Secrets().unmask(masked.split("\n")[row], text) == text.split("\n")[row]


@pytest.mark.parametrize("seed", range(10))
def test_any_jumble_is_put_back_as_it_was(seed):
    pieces = ["password", "_key", "token", "=", ": ", '"', "'", "\\", "\n", " ", ";", "é", "\udc80", KEY, HEX]
    text = "".join(random.Random(seed).choices(pieces, k=300))
    assert Secrets().unmask(Secrets().mask(text), text) == text


def test_another_process_gives_the_same_masks_and_imports_the_rules_only_when_needed():
    text = f"password='hunter2' {SHAPES[7]}\n{PEM}"
    code = f"""
import sys
from codegem_jupyter.secrets import Secrets
Secrets().mask("/tmp/a_long_folder_name_of_a_project {UUID} 2025-03-01T12:00:00.120Z")
assert "detect_secrets" not in sys.modules
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and sys.exit(event))
print(Secrets().mask({text!r}))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == Secrets().mask(text) + "\n"


@pytest.mark.parametrize(
    "piece",
    ["a", " ", "key=", "password=a", "password:", 'token="', "sk-", "eyJAB1.", "://a:", "Bearer ", PEM[:28]],
)
def test_a_long_line_takes_no_quadratic_time(piece):
    text, start = "password=" + piece * (200_000 // len(piece)), time.process_time()
    secrets = Secrets()
    secrets.learn_file(Path("credentials"), text)
    secrets.learn_file(Path(".env"), text)
    secrets.mask(text)
    assert time.process_time() - start < 5
