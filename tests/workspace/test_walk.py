import random
import subprocess

from support.needs import need_program

from codegem_jupyter.workspace.walk import walk

NAMES = ["a", "b.py", "ab", "c d", "[x]", "#n", "!n"]
GLOBS = ["a", "b.py", "ab", "*", "**", "*.py", "a*", "?b", "[a-c]", "[!a]*", "c d"]
GLOBS += [r"\[x]", r"\#n", r"\!n", "*b*"]


def names(root, start=None, **options):
    return [name for name, _ in walk(root, start, **options)]


def random_rule(rng):
    glob = "/".join(rng.choices(GLOBS, k=rng.choice([1, 1, 1, 2, 3])))
    return rng.choice(["", "", "!"]) + rng.choice(["", "", "/"]) + glob + rng.choice(["", "", "/", "  "])


def grow(rng, folder, depth):
    folder.mkdir()
    if rng.random() < 0.7:
        rules = rng.choice(["\n", "\r\n"]).join(random_rule(rng) for _ in range(rng.randint(1, 4)))
        (folder / ".gitignore").write_bytes(rng.choice([b"", b"\xef\xbb\xbf"]) + rules.encode())
    for name in rng.sample(NAMES, 4):
        if depth and rng.random() < 0.5:
            grow(rng, folder / name, depth - 1)
        else:
            (folder / name).touch()


def test_ignore_rules_agree_with_git(tmp_path):
    git, rng = need_program("git"), random.Random(0)
    for number in range(60):
        grow(rng, tmp_path / str(number), 3)
    without_git = names(tmp_path, hidden=True)
    subprocess.run([git, "init", "-q"], cwd=tmp_path, check=True)
    command = [git, "ls-files", "-z", "--others", "--exclude-per-directory=.gitignore"]
    expected = subprocess.check_output(command, cwd=tmp_path, text=True).split("\0")[:-1]
    assert sorted(without_git) == sorted(names(tmp_path, hidden=True)) == sorted(expected)


def test_a_repositorys_rules_reach_a_project_inside_it(tmp_path):
    for name in (".git/info/exclude", "app/a.py", "app/a.log", "app/a.tmp", "app/.hidden", "scratch/b.log"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("*.tmp")
    (tmp_path / ".gitignore").write_text("*.log\nscratch/")
    assert names(tmp_path / "app") == ["a.py"]
    assert names(tmp_path, tmp_path / "app", hidden=True) == ["app/.hidden", "app/a.py"]
    assert names(tmp_path / "scratch") == ["b.log"]


def test_odd_rules_neither_fail_nor_hang(tmp_path):
    (tmp_path / ".gitignore").write_text("[z-a]\n[\n[]\n[!]\n\\\n!\n//\n" + "*a" * 30 + "*b")
    (tmp_path / ("a" * 200)).touch()
    assert names(tmp_path) == ["a" * 200]
