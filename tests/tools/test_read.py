import base64
import io
import os
import re

import pytest
from support.needs import need_module

from codegem_jupyter.errors import ToolError


@pytest.mark.parametrize("limit", [2_000, 16_000])
async def test_pages_fit_and_add_up_to_the_file(file_tools, project, limit):
    text = "".join(f"{n} \u2028\x0c{'x' * (n % 90)}\n" for n in range(1500))
    (project / "f").write_text(text)
    file_tools.begin_turn(output_limit=limit)
    pages, offset = [], [1]
    while offset:
        page = (await file_tools.read("f", int(offset[0]))).text
        assert len(page) <= limit
        body, footer = page.rsplit("\n", 1)
        pages.append(f"{body}\n")
        offset = re.findall(r"offset=(\d+)", footer)
    assert "".join(pages) == text


async def test_a_range_of_lines(file_tools, project):
    (project / "f").write_text("a\nb\nc\nd")
    outcome = await file_tools.read("f", offset=2, limit=2)
    assert outcome.text == "b\nc\n[Lines 2-3 of 4. Continue with offset=4.]"
    assert outcome.files == (project / "f",)
    with pytest.raises(ToolError, match="only 4 lines"):
        await file_tools.read("f", offset=5)


async def test_a_long_line_is_cut_and_can_be_passed(file_tools, project):
    (project / "f").write_text("x" * 5_000_000 + "\nend\n")
    text = (await file_tools.read("f")).text
    assert len(text) <= 16_000
    assert text.endswith("Continue with offset=2.]")


async def test_a_huge_file_shows_its_beginning(file_tools, project):
    (project / "f.csv").write_text("a,b\n" + "1,2\n" * 5000)
    os.truncate(project / "f.csv", 5 << 30)
    text = (await file_tools.read("f.csv", limit=2)).text
    assert text.startswith("a,b\n1,2\n[Only the beginning")
    assert "5,120 MB" in text


async def test_files_that_are_not_text_get_one_clear_message(file_tools, project):
    os.mkfifo(project / "pipe")
    os.mkfifo(project / "pipe.png")
    (project / "loop").symlink_to("loop")
    (project / "data.bin").write_bytes(b"\0\1\2")
    (project / "wide.txt").write_text("a", "utf-16")
    expected = {
        "pipe": "never end",
        "pipe.png": "never end",
        "/dev/zero": "never end",
        "loop": "symbolic links",
    }
    expected |= {"data.bin": "binary", "wide.txt": "UTF-16", "none": "does not exist", "a\0b": "not a valid"}
    for path, message in expected.items():
        with pytest.raises(ToolError, match=message):
            await file_tools.read(path)


async def test_a_folder_is_listed_and_an_empty_file_says_so(file_tools, project):
    (project / "src").mkdir()
    assert (await file_tools.read(".")).text == "pyproject.toml\nsrc/\n"
    assert (await file_tools.read("pyproject.toml")).text == "[Empty.]"


@pytest.mark.parametrize("kind", ["png", "jpeg", "webp"])
async def test_only_a_whole_image_is_returned(file_tools, project, kind):
    need_module("PIL", "lab")
    from PIL import Image

    Image.effect_noise((32, 32), 50).save(buffer := io.BytesIO(), kind)
    data, path = buffer.getvalue(), project / "plot.png"
    path.write_bytes(data)
    [image] = (await file_tools.read("plot.png")).images
    assert (image.media_type, base64.b64decode(image.data)) == (f"image/{kind}", data)
    for broken in (b"oops", b"", data[:-9], data[:30]):
        path.write_bytes(broken)
        with pytest.raises(ToolError, match="not a whole"):
            await file_tools.read("plot.png")
