import random

import pytest

from codegem_jupyter.processes import output
from codegem_jupyter.processes.output import Output, excerpt
from codegem_jupyter.secrets import Secrets

SECRET = "dummy-7431-abcdef"


def collected(*chunks):
    secrets = Secrets()
    secrets.learn({"API_TOKEN": SECRET})
    collector = Output(secrets)
    for chunk in chunks:
        collector.add(chunk)
    return collector.text()


@pytest.mark.parametrize(
    ("printed", "read"),
    [
        (b"\x1b[1;31mred\x1b[0m\x1b[K\x1b(B", "red"),
        (b"\x1b]8;;http://example.org\x1b\\link\x1b]8;;\x07", "link"),
        (b"one\r\ntwo\r\r\n", "one\ntwo\n"),
        (b"10%\r50%\r100%\r\ndone\r", "100%\ndone"),
        (b"caf\xc3\xa9 \xff\x00", "café \ufffd "),
    ],
)
def test_output_reads_as_a_terminal_would_show_it(printed, read):
    assert collected(printed) == read


def test_only_the_last_of_many_progress_frames_is_kept():
    assert collected(*(b"\r\x1b[36m%d\x1b[0m" % i for i in range(50_000))) == "49999"


@pytest.mark.parametrize("seed", range(12))
def test_where_the_pieces_are_cut_makes_no_difference(seed, monkeypatch):
    monkeypatch.setattr(output, "BATCH", 9000)
    rng = random.Random(seed)
    words = [
        "\x1b[31m",
        "\x1b]0;title\x07",
        "\x1b]8;;link\x1b\\",
        "\r",
        "\r\n",
        "\n",
        "é漢🙂",
        "text ",
        SECRET,
        f"{SECRET[:5]}\x1b[0m{SECRET[5:]}",
    ]
    data = "".join(rng.choices(words, k=20_000)).encode()
    cuts = sorted(rng.sample(range(len(data)), 2000))
    text = collected(*(data[start:end] for start, end in zip([0, *cuts], [*cuts, len(data)], strict=True)))
    assert text == collected(data)
    assert "dummy" not in text


def test_the_dropped_middle_leaves_no_part_of_a_secret(monkeypatch):
    monkeypatch.setattr(output, "KEPT_START", 1000)
    monkeypatch.setattr(output, "KEPT_END", 200_000)
    text = collected(*[SECRET.encode() * 1000] * 100)
    assert "were not kept" in text
    assert len(text) < 500_000
    assert not set(text.replace("secret", "")) & set("ybf")


@pytest.mark.parametrize("limit", [10, 300, 4000])
@pytest.mark.parametrize("separator", ["\n", " "])
def test_an_excerpt_fits_its_limit(limit, separator):
    assert len(excerpt(separator.join(map(str, range(10_000))), limit)) <= limit


def test_old_logs_go_and_the_newest_stay(home):
    for number in range(30):
        excerpt(f"{number} " * 1000, 500)
    assert sorted(int(log.read_text().split()[0]) for log in home.glob("logs/*")) == list(range(10, 30))


def test_a_log_that_cannot_be_saved_does_not_cost_the_result(home):
    (home / "logs").touch()
    text = excerpt("a" * 1000 + "end", 200)
    assert text.endswith("end")
    assert "full output" not in text


@pytest.mark.parametrize(
    "data", [b"a,b\r1,2\r3,4", "a,b\r\n1,2\r\n3,4".encode("utf-16")], ids=["CR", "UTF-16"]
)
def test_a_table_keeps_its_rows_however_it_was_saved(data):
    (output := Output(Secrets())).add(data)
    assert output.text() == "a,b\n1,2\n3,4"
