import json
import random

import pytest

from codegem_jupyter.models.protocols.streams import JSONStream


def read(chunks):
    stream = JSONStream()
    return [*(value for chunk in chunks for value in stream.feed(chunk)), *stream.finish()]


@pytest.mark.parametrize("seed", range(5))
def test_values_arrive_whole_however_they_are_framed_and_cut(seed):
    chance = random.Random(seed)
    for _ in range(100):
        values = [{"text": "".join(chance.choices("a}\n\u2028\u2029\x85\x0cé😀", k=6))} for _ in range(4)]
        frame = chance.choice(["{}\n", "data: {}\n\n", ": ping\nevent: x\ndata:{}\n\n"])
        indent = chance.choice([None, 2]) if frame == "{}\n" else None
        text = "".join(frame.format(json.dumps(it, ensure_ascii=False, indent=indent)) for it in values)
        content = text.replace("\n", chance.choice(["\n", "\r", "\r\n"])).encode().rstrip()
        cuts = sorted(chance.sample(range(len(content)), 20))
        assert read(content[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)) == values


def test_a_value_that_is_broken_off_is_an_error():
    with pytest.raises(ValueError, match="Unterminated"):
        read([b'data: {"a": 1}\n\ndata: {"text": "hal'])
