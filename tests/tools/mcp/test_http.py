import asyncio
import base64
import json
import socket
from contextlib import asynccontextmanager

import pytest
from support.mcp_servers import plain
from support.needs import need_module
from support.site import Answer
from support.toolsets import FAR_HOST, eventually

from codegem_jupyter.errors import CodeGemError, ToolError


@pytest.fixture(autouse=True)
def _sdk():
    need_module("mcp", "mcp")


@asynccontextmanager
async def shop_over_http(port=0):
    import uvicorn
    from support.mcp_servers.shop import server

    listener = socket.create_server(("127.0.0.1", port))
    web = uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_config=None))
    serving = asyncio.create_task(web.serve([listener]))
    await eventually(lambda: web.started)
    try:
        yield listener.getsockname()[1]
    finally:
        web.should_exit = True
        await serving


class Endpoint:
    """The plain server over HTTP, with a session and, if there are `tokens`, a check of the bearer."""

    def __init__(self, site, tokens=None):
        self.session = "first"
        self.tokens = tokens
        self.calls = []
        self.url = f"{site.url}/mcp"
        site.pages["/mcp"] = self

    def __call__(self, visit):
        if self.tokens is not None and visit.headers.get("Authorization", "")[7:] not in self.tokens:
            return Answer("", 401)
        if visit.method != "POST":
            return Answer("", 405)
        if visit.headers.get("Mcp-Session-Id", self.session) != self.session:
            return Answer("", 404)
        message = json.loads(visit.body)
        if message["method"] == "tools/call":
            self.calls.append(visit)
        reply = plain.answer(message)
        return Answer(reply, headers={"Mcp-Session-Id": self.session}) if reply else Answer("", 202)


async def test_a_server_written_with_the_sdk_that_goes_down_and_comes_back(toolsets):
    async with shop_over_http() as port:
        await toolsets.open(mcp_servers={"shop": {"url": f"http://127.0.0.1:{port}/mcp"}}, local_only=True)
        [photo] = (await toolsets.call("shop_photo", size=2_000_000)).images
        assert (photo.media_type, len(base64.b64decode(photo.data))) == ("image/png", 2_000_004)
    with pytest.raises(ToolError, match="'shop' is out of reach"):
        await toolsets.call("shop_price", item="tea")
    async with shop_over_http(port):
        assert (await toolsets.call("shop_price", item="tea")).text == "2.5"


async def test_headers_are_sent_and_masked_and_no_proxy_sees_them(toolsets, site, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", site.url)
    monkeypatch.setenv("SHOP", "abc-12345-xyz")
    endpoint = Endpoint(site, tokens={"abc-12345-xyz"})
    await toolsets.open(
        mcp_servers={"s": {"url": endpoint.url, "headers": {"Authorization": "Bearer ${SHOP}"}}}
    )
    toolsets.next_turn()
    assert toolsets.context.secrets.mask("abc-12345-xyz") == "[secret:Authorization]"
    assert (await toolsets.call("s_echo", a=1)).text == '["echo", {"a": 1}]'
    assert not any(visit.as_proxy for visit in site.visits)


async def test_a_forgotten_session_is_renewed_and_the_call_runs_once(toolsets, site):
    endpoint = Endpoint(site)
    await toolsets.open(mcp_servers={"s": {"url": endpoint.url}})
    endpoint.session = "second"
    assert not (await toolsets.call("s_echo")).failed
    assert [call.headers["Mcp-Session-Id"] for call in endpoint.calls] == ["second"]


async def test_a_server_that_hangs(toolsets, site):
    endpoint = Endpoint(site)
    await toolsets.open(mcp_servers={"s": {"url": endpoint.url}})
    site.pages["/mcp"] = lambda visit: site.closing.wait() if b"tools/call" in visit.body else endpoint(visit)
    toolsets.next_turn(command_timeout=1)
    with pytest.raises(ToolError, match="did not answer in 1 s"):
        await toolsets.call("s_echo")
    site.pages["/mcp"] = endpoint
    toolsets.next_turn(command_timeout=60)
    assert not (await toolsets.call("s_echo")).failed


@pytest.mark.parametrize(("path", "message"), [("/mcp", "HTTP 401 Unauthorized"), ("/other", "HTTP 404")])
async def test_a_refusal_names_its_status(toolsets, site, path, message):
    Endpoint(site, tokens=set())
    with pytest.raises(CodeGemError, match=f"'s' answered {message}.*`headers`"):
        await toolsets.open(mcp_servers={"s": {"url": site.url + path}})


async def test_local_only_refuses_a_remote_server(toolsets, site):
    url = f"http://{FAR_HOST}:{site.server_port}/mcp"
    with pytest.raises(CodeGemError, match=f"is on {FAR_HOST}, which local_only forbids"):
        await toolsets.open(mcp_servers={"s": {"url": url}}, local_only=True)
    assert not site.visits


async def test_a_redirect_to_another_host_is_not_followed(toolsets, site):
    site.pages["/moved"] = Answer("", 307, {"Location": f"http://{FAR_HOST}:{site.server_port}/mcp"})
    with pytest.raises(CodeGemError, match=r"(?i)redirect"):
        await toolsets.open(mcp_servers={"s": {"url": f"{site.url}/moved"}}, local_only=True)
    assert {visit.path for visit in site.visits} == {"/moved"}


@pytest.fixture
def google(site, tmp_path, monkeypatch):
    """A service account whose tokens come from `site`."""
    need_module("google.auth", "vertex")
    from cryptography.hazmat.primitives import serialization as pem
    from cryptography.hazmat.primitives.asymmetric import rsa

    key = rsa.generate_private_key(65537, 2048)
    account = {
        "type": "service_account",
        "project_id": "league",
        "client_email": "stats@league.invalid",
        "token_uri": f"{site.url}/token",
        "private_key": key.private_bytes(
            pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption()
        ).decode(),
    }
    (tmp_path / "account.json").write_text(json.dumps(account))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "account.json"))
    monkeypatch.setenv("GOOGLE_CLOUD_QUOTA_PROJECT", "payer")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")


def issue_tokens(site, lifetime):
    tokens = []

    def issue(_visit):
        tokens.append(f"token-{len(site.visits)}")
        return {"access_token": tokens[-1], "expires_in": lifetime}

    site.pages["/token"] = issue
    return tokens


@pytest.mark.usefixtures("google")
@pytest.mark.parametrize(
    ("lifetime", "revoked", "distinct"), [(3600, False, 1), (3600, True, 2), (1, False, 2)]
)
async def test_google_tokens_are_kept_until_they_expire_or_are_refused(
    toolsets, site, lifetime, revoked, distinct
):
    endpoint = Endpoint(site, issue_tokens(site, lifetime))
    await toolsets.open(mcp_servers={"bigquery": {"url": endpoint.url, "auth": "google"}})
    await toolsets.call("bigquery_echo")
    if revoked:
        endpoint.tokens.clear()
    await toolsets.call("bigquery_echo")
    assert len({call.headers["Authorization"] for call in endpoint.calls}) == distinct
    assert [call.headers["x-goog-user-project"] for call in endpoint.calls] == ["payer", "payer"]


@pytest.mark.usefixtures("google")
async def test_google_credentials_that_stop_working_name_the_cure(toolsets, site):
    servers = {"bigquery": {"url": Endpoint(site, issue_tokens(site, 1)).url, "auth": "google"}}
    await toolsets.open(mcp_servers=servers)
    site.pages["/token"] = Answer({"error": "invalid_grant"}, 400)
    cure = r"invalid_grant.*gcloud auth application-default login"
    with pytest.raises(ToolError, match=cure):
        await toolsets.call("bigquery_echo")
    with pytest.raises(CodeGemError, match=cure):
        await toolsets.open(mcp_servers=servers)
