import json
from dataclasses import replace

import pytest
from support.fake_gemini import KEY, UNSIGNED, chunk
from support.fake_server import LoopbackServer, Response, sse, whole
from support.script import call, say
from support.talk import PICTURE, spelled

from codegem_jupyter.errors import ModelError
from codegem_jupyter.events import Notice, Retrying, TextDelta
from codegem_jupyter.messages import Reply, ToolCall, ToolResult, ToolSpec, Usage
from codegem_jupyter.models.protocols import vertex

READ = {"functionCall": {"name": "read", "args": {"path": "a"}}}


def counts(prompt, output, **more):
    return {"promptTokenCount": prompt, "candidatesTokenCount": output, **more}


def quota(quota_id, message="Quota exceeded."):
    details = [{"violations": [{"quotaId": quota_id}]}, {"retryDelay": "0.01s"}]
    return whole({"error": {"code": 429, "message": message, "details": details}}, 429)


async def test_parts_go_back_verbatim_after_a_round_trip_through_json(fake_gemini, talk_to):
    parts = [{"text": "Plan", "thought": True}, {"text": "Done."}, fake_gemini.sign({"text": ""})]
    fake_gemini.play(sse(*map(chunk, parts), chunk({"text": ""}, finishReason="STOP")), "Welcome.")
    reply = await talk_to(fake_gemini).ask("Go")
    stored = replace(reply, native=json.loads(json.dumps(reply.native)))
    await talk_to(fake_gemini).ask("Go", stored, "Thanks")
    assert fake_gemini.requests[1]["contents"][1] == {"role": "model", "parts": parts}


async def test_parallel_calls_stay_in_one_entry_and_so_do_their_results(fake_gemini, talk_to):
    fake_gemini.play(say("", call("read", path="a"), call("read", path="b")), "Done.")
    talk = talk_to(fake_gemini)
    await talk.ask("Go")
    await talk.answer("No such file.", "Stop there.", failed=True)
    _, calls, results, prompt = fake_gemini.requests[1]["contents"]
    assert ["thoughtSignature" in part for part in calls["parts"]] == [True, False]
    assert [part["functionResponse"]["response"] for part in results["parts"]] == [
        {"error": "No such file."}
    ] * 2
    assert prompt == {"role": "user", "parts": [{"text": "Stop there."}]}


@pytest.mark.parametrize(("other", "signature"), [("gemini-4-argon", UNSIGNED), ("gemma-4-31b-it", None)])
async def test_another_model_gets_no_foreign_signature(fake_gemini, talk_to, other, signature):
    fake_gemini.play(call("read", path="a"), "Done.")
    first, second = talk_to(fake_gemini), talk_to(fake_gemini, model=f"gemini/{other}")
    await first.ask("Go")
    second.messages = first.messages
    await second.answer("A")
    assert fake_gemini.requests[1]["contents"][1]["parts"][0].get("thoughtSignature") == signature
    assert fake_gemini.rejections == []


async def test_a_signature_that_is_refused_is_replaced_once(fake_gemini, talk_to):
    fake_gemini.play(call("read", path="a"), "Done.")
    talk = talk_to(fake_gemini)
    await talk.ask("Go")
    fake_gemini.signed.clear()
    assert (await talk.answer("A")).text == "Done."
    assert fake_gemini.rejections == ["Corrupted thought signature."]

    fake_gemini.play(*[sse(chunk(finishReason="MISSING_THOUGHT_SIGNATURE"))] * 3)
    with pytest.raises(ModelError, match="MISSING_THOUGHT_SIGNATURE"):
        await talk.ask("More")


async def test_an_id_that_gemini_did_not_send_stays_off_the_wire(fake_gemini, talk_to):
    fake_gemini.play(sse(chunk(fake_gemini.sign(READ), finishReason="STOP")), "Done.")
    talk = talk_to(fake_gemini)
    assert (await talk.ask("Go")).calls[0].id
    await talk.answer("A")
    assert '"id"' not in json.dumps(fake_gemini.requests[1])


async def test_ids_are_dropped_where_the_service_refuses_them(fake_gemini, talk_to):
    fake_gemini.call_ids = False
    fake_gemini.play(call("read", path="a"), call("read", path="b"), "Done.")
    talk = talk_to(fake_gemini)
    await talk.ask("Go")
    await talk.answer("A")
    assert (await talk.answer("B")).text == "Done."
    assert len(fake_gemini.rejections) == 1


@pytest.mark.parametrize("nested", [True, False])
async def test_a_tools_image_is_nested_in_its_result_or_follows_all_results(fake_gemini, talk_to, nested):
    fake_gemini.nested_images = nested
    fake_gemini.play(say("", call("read", path="a.png"), call("read", path="b.png")), "Two plots.")
    talk = talk_to(fake_gemini)
    await talk.ask("Go")
    await talk.answer("An image.", images=(PICTURE,))
    last = fake_gemini.requests[-1]["contents"][-1]["parts"][0]
    picture = last["functionResponse"]["parts"][0] if nested else last
    assert picture == {"inlineData": {"mimeType": "image/png", "data": PICTURE.data}}


async def test_any_json_schema_is_sent_as_it_is(fake_gemini, talk_to):
    schema = {"type": "object", "additionalProperties": False, "properties": {"x": {"const": 1}}}
    fake_gemini.play("Hello.")
    talk = talk_to(fake_gemini)
    talk.tools = [ToolSpec("odd", "An odd tool.", schema)]
    await talk.ask("Hi")
    assert fake_gemini.requests[0]["tools"][0]["functionDeclarations"][0]["parametersJsonSchema"] == schema


async def test_a_malformed_call_is_asked_for_again_and_nothing_of_it_is_kept(fake_gemini, talk_to):
    broken = sse(chunk(READ), chunk(finishReason="MALFORMED_FUNCTION_CALL", usage=counts(1000, 5)))
    fake_gemini.play(broken, call("read", path="b"))
    reply = await talk_to(fake_gemini).ask("Go")
    assert spelled(reply) == [("read", {"path": "b"})]
    assert "shorter" in fake_gemini.requests[1]["contents"][-1]["parts"][0]["text"]
    assert reply.usage.total == reply.context_tokens + 1005


async def test_repairs_end_with_the_reason(fake_gemini, talk_to):
    fake_gemini.play(*[sse(chunk(finishReason="MALFORMED_FUNCTION_CALL", finishMessage="bad quote"))] * 9)
    with pytest.raises(ModelError, match=r"bad quote.*asked 4 times"):
        await talk_to(fake_gemini).ask("Go")
    assert len(fake_gemini.requests) == 4


@pytest.mark.parametrize(
    ("event", "shown"),
    [
        (chunk({"text": "Half"}, finishReason="SAFETY", finishMessage="Not allowed"), "SAFETY: Not allowed"),
        (chunk({"text": "Half"}, finishReason="SOMETHING_NEW"), "SOMETHING_NEW"),
        ({"promptFeedback": {"blockReason": "BLOCKLIST"}}, "blocked the prompt"),
    ],
)
async def test_other_endings_are_final_and_never_a_success(fake_gemini, talk_to, event, shown):
    fake_gemini.play(sse(event), "Unused.")
    with pytest.raises(ModelError, match=shown):
        await talk_to(fake_gemini).ask("Go")


@pytest.mark.parametrize("parts", [[], [{"text": "I should answer.", "thought": True}]])
async def test_an_empty_reply_is_asked_for_again(fake_gemini, talk_to, parts):
    fake_gemini.play(sse(chunk(*parts, finishReason="STOP")), "Hello.")
    assert (await talk_to(fake_gemini).ask("Hi")).text == "Hello."


async def test_thoughts_become_the_answer_only_when_no_try_gives_one(fake_gemini, talk_to):
    thought = {"text": "It is 42.", "thought": True}
    fake_gemini.play(*(sse(chunk(thought, finishReason="STOP")) for _ in range(4)), "Yes.")
    talk = talk_to(fake_gemini)
    assert (await talk.ask("Hi")).text == "It is 42."
    assert (len(talk.seen(Retrying)), len(talk.seen(Notice))) == (3, 1)
    await talk.ask("Sure?")
    assert fake_gemini.requests[-1]["contents"][1] == {"role": "model", "parts": [{"text": "It is 42."}]}


async def test_a_stream_that_ends_early_is_void(fake_gemini, talk_to):
    fake_gemini.play(sse(chunk({"text": "First drop the"}, READ)), "Keep the table.")
    talk = talk_to(fake_gemini)
    reply = await talk.ask("Go")
    assert (reply.text, reply.calls, len(talk.seen(Retrying))) == ("Keep the table.", (), 1)


async def test_an_error_in_bare_json_after_the_status_is_seen(fake_gemini, talk_to):
    error = json.dumps({"error": {"code": 503, "message": "Overloaded"}}, indent=2).encode()
    fake_gemini.play(Response([*sse(chunk({"text": "Hal"})).chunks, error]), "Hello.")
    talk = talk_to(fake_gemini)
    assert (await talk.ask("Hi")).text == "Hello."
    assert "Overloaded" in talk.seen(Retrying)[0].reason


async def test_a_long_reply_continues_and_every_request_is_billed(fake_gemini, talk_to):
    fake_gemini.play(
        sse(
            chunk(
                {"text": "One, "}, finishReason="MAX_TOKENS", continuationToken="QQ==", usage=counts(100, 10)
            )
        ),
        sse(
            chunk(
                {"text": "two, "},
                finishReason="CONTINUATION",
                continuationToken="Qg==",
                usage=counts(110, 10),
            )
        ),
        sse(chunk({"text": "three."}, finishReason="STOP", usage=counts(120, 10, thoughtsTokenCount=5))),
    )
    reply = await talk_to(fake_gemini).ask("Count")
    assert (reply.text, reply.usage, reply.context_tokens) == ("One, two, three.", Usage(330, 30, 0, 5), 135)
    first, second, third = fake_gemini.requests
    assert "maxOutputTokens" not in first["generationConfig"]
    assert (second["generationConfig"]["maxOutputTokens"], second["continuationToken"]) == (262_144, "QQ==")
    assert third == second | {"continuationToken": "Qg=="}


async def test_a_continuation_that_makes_no_progress_stops(fake_gemini, talk_to):
    fake_gemini.play(
        *[sse(chunk({"text": "On "}, finishReason="CONTINUATION", continuationToken="QQ=="))] * 9
    )
    await talk_to(fake_gemini).ask("Count")
    assert len(fake_gemini.requests) == 2


async def test_a_dropped_stream_resumes_from_its_checkpoint(fake_gemini, talk_to):
    fake_gemini.play(
        sse(chunk({"text": "One, "}, continuationToken="QQ=="), chunk({"text": "tw"}), then="drop"),
        sse(chunk({"text": "two."}, finishReason="STOP")),
    )
    talk = talk_to(fake_gemini)
    assert (await talk.ask("Count")).text == "One, two."
    assert fake_gemini.requests[1]["continuationToken"] == "QQ=="
    after_retry = talk.events[talk.events.index(talk.seen(Retrying)[0]) :]
    assert "".join(event.text for event in after_retry if isinstance(event, TextDelta)) == "One, two."


async def test_resuming_without_progress_ends(fake_gemini, talk_to):
    fake_gemini.play(*[sse(chunk(continuationToken="QQ=="), then="drop")] * 40)
    with pytest.raises(ModelError, match="try 5 of 5"):
        await talk_to(fake_gemini).ask("Count")
    assert len(fake_gemini.requests) == 5


@pytest.mark.parametrize(("thinking", "level"), [("auto", None), ("low", "LOW"), ("on", "HIGH")])
async def test_a_thinking_level_is_sent_only_if_chosen(fake_gemini, talk_to, thinking, level):
    fake_gemini.play("Hello.")
    await talk_to(fake_gemini, thinking=thinking).ask("Hi")
    config = fake_gemini.requests[0]["generationConfig"]["thinkingConfig"]
    assert (config.get("thinkingLevel"), config["includeThoughts"]) == (level, True)


async def test_a_quota_for_the_minute_is_waited_out(fake_gemini, talk_to):
    fake_gemini.play(quota("GenerateRequestsPerMinutePerProjectPerModel-FreeTier"), "Hello.")
    talk = talk_to(fake_gemini)
    assert (await talk.ask("Hi")).text == "Hello."
    assert talk.seen(Retrying)[0].delay == 0.01


@pytest.mark.parametrize(
    ("message", "advice"),
    [("limit: 20, model", "go on tomorrow"), ("limit: 0, model", "waiting will not help")],
)
async def test_a_daily_quota_or_none_stops_at_once(fake_gemini, talk_to, message, advice):
    fake_gemini.play(quota("GenerateRequestsPerDayPerProjectPerModel-FreeTier", message), "Unused.")
    with pytest.raises(ModelError, match=advice):
        await talk_to(fake_gemini).ask("Hi")


async def test_hosted_gemma_3_uses_blocks_and_no_system_role(fake_gemini, talk_to):
    fake_gemini.play("```read\na\n```", "It is empty.")
    talk = talk_to(fake_gemini, model="gemini/gemma-3-27b-it")
    assert spelled(await talk.ask("Go")) == [("read", {"path": "a"})]
    assert (await talk.answer("")).text == "It is empty."
    assert not fake_gemini.rejections


@pytest.mark.parametrize(
    ("listed", "chosen"),
    [
        (["gemini-4-argon", "gemma-4-31b-it", "gemini-helium", "gemini-4-hydrogen"], "gemini-4-hydrogen"),
        (["gemini-4-argon", "gemini-9-tts", "gemma-4-31b-it", "gemini-lithium"], "gemini-lithium"),
    ],
)
async def test_the_default_comes_from_the_accounts_list_and_is_not_argon(
    fake_gemini, talk_to, listed, chosen
):
    *fake_gemini.others, fake_gemini.model = listed
    talk = await talk_to(fake_gemini, model="gemini").start()
    assert talk.model.name == f"gemini/{chosen}"
    assert talk.model.capabilities.context == 1_048_576


async def test_an_unknown_model_gets_the_nearest_name(fake_gemini, talk_to):
    with pytest.raises(ModelError, match="Did you mean 'gemini-4-hydrogen'"):
        await talk_to(fake_gemini, model="gemini/gemini-4-hydrogn").start()


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("", "Set GEMINI_API_KEY"),
        ("wrong-key", "Check GOOGLE_API_KEY or GEMINI"),
        ("two\nlines", "Copy the key"),
    ],
)
async def test_a_bad_key_is_explained_and_not_shown(fake_gemini, talk_to, monkeypatch, key, message):
    monkeypatch.setenv("GEMINI_API_KEY", key)
    with pytest.raises(ModelError, match=message) as raised:
        await talk_to(fake_gemini).start()
    assert not key or key not in str(raised.value)


async def test_vertex_takes_a_key(fake_gemini, talk_to, monkeypatch):
    monkeypatch.setenv("GOOGLE_API_KEY", KEY)
    fake_gemini.play("Hello.")
    reply = await talk_to(model="vertex", base_url=fake_gemini.root).ask("Hi")
    assert reply.model == "vertex/gemini-4-hydrogen"
    assert fake_gemini.received[-1].path.startswith("/v1beta1/publishers/google/models/gemini-4-hydrogen:")


@pytest.fixture
def google_sign_in(tmp_path, monkeypatch):
    """A service account, whose tokens the real google-auth gets from a local issuer."""
    from cryptography.hazmat.primitives import serialization as pem
    from cryptography.hazmat.primitives.asymmetric import rsa

    key = rsa.generate_private_key(65537, 2048)
    text = key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption()).decode()
    with LoopbackServer() as issuer:
        account = {"type": "service_account", "client_email": "a@b.invalid", "project_id": "demo"}
        (tmp_path / "account.json").write_text(
            json.dumps(account | {"private_key": text, "token_uri": issuer.root})
        )
        monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "account.json"))
        monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "demo")
        yield issuer


async def test_vertex_signs_in_and_renews_its_token(fake_gemini, talk_to, google_sign_in):
    google_sign_in.respond = lambda received: whole({"access_token": fake_gemini.token, "expires_in": 1})
    fake_gemini.play(call("read", path="a"), "Done.")
    fake_gemini.token = "first"
    talk = talk_to(model="vertex", base_url=fake_gemini.root)
    await talk.ask("Earlier", Reply(calls=(ToolCall("x", "read", {}),)), ToolResult("x", "read", "A"))
    fake_gemini.token = "second"
    assert (await talk.answer("A")).text == "Done."
    assert fake_gemini.received[-1].path.startswith("/v1beta1/projects/demo/locations/global/publishers/")


async def test_a_failed_sign_in_names_the_command(fake_gemini, talk_to, google_sign_in):
    google_sign_in.respond = lambda received: whole({"error": "invalid_grant"}, 400)
    with pytest.raises(ModelError, match="gcloud auth application-default login"):
        await talk_to(model="vertex", base_url=fake_gemini.root).start()


def test_each_kind_of_location_has_its_host():
    assert [vertex.host(location) for location in ("global", "eu", "us-east4")] == [
        "aiplatform.googleapis.com",
        "aiplatform.eu.rep.googleapis.com",
        "us-east4-aiplatform.googleapis.com",
    ]
