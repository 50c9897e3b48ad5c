import random
import subprocess

from support.needs import need_program

from codegem_jupyter import diffs


def test_git_applies_random_diffs(tmp_path):
    git, rng, patch, expected = need_program("git"), random.Random(0), "", {}
    for number in range(200):
        before = [f"{rng.randrange(30)}{rng.choice(['', chr(13)])}" for _ in range(rng.randrange(40))]
        after = list(before)
        for _ in range(rng.randrange(1, 5)):
            start = rng.randrange(len(after) + 1)
            after[start : start + rng.randrange(3)] = rng.choices(["a", "", "7"], k=rng.randrange(3))
        old, new = ("\n".join(lines) + rng.choice(["", "\n"]) for lines in (before, after))
        (tmp_path / f"f{number}").write_bytes(old.encode())
        patch += diffs.unified(f"f{number}", old, new)
        expected[f"f{number}"] = new.encode()
    subprocess.run([git, "apply", "--whitespace=nowarn"], input=patch.encode(), cwd=tmp_path, check=True)
    assert {name: (tmp_path / name).read_bytes() for name in expected} == expected


def test_many_changes_in_a_long_text_stay_apart():
    for before in ([f"line {n}" for n in range(20_000)], ["same"] * 20_000):
        after = ["changed" if n % 2 else line for n, line in enumerate(before)]
        assert len(diffs.differences(before, after)) == 10_000
