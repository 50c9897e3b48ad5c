"""The usual sandbox: namespaces of its own, with the project behind an overlay."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from codegem_jupyter.processes.sandbox import seccomp
from codegem_jupyter.processes.sandbox.base import Sandbox, devices, programs

# bubblewrap mounts overlays itself only from version 0.11, which few systems have. Granted folders are
# overlays too, since those lead to no socket or pipe. Links stand for the paths, which may hold commas.
_MOUNT = """
cd "$0" || exit
mount -t overlay -o userxattr,volatile,lowerdir=project,upperdir=changes,workdir=work none view || exit
for link in grant-*; do
  [ ! -L "$link" ] || mount -t overlay -o "lowerdir=$link:empty" none "view-$link" || exit
done
exec bwrap "$@" 9<filter
"""


class Bubblewrap(Sandbox):
    name = "bubblewrap"
    ends_all_it_started = True  # with their namespace

    def wrap(self, argv: Sequence[str], cwd: Path) -> list[str]:
        if sys.platform != "linux":
            raise OSError("it needs Linux")
        policy, scratch, root = self.policy, self.scratch, self.policy.root
        for name in ("work", "view", "empty"):
            (scratch / name).mkdir()
        (scratch / "project").symlink_to(root)
        (scratch / "filter").write_bytes(seccomp.compiled(has_namespaces=True))
        mounts: list[tuple[object, ...]] = [
            ("--dev", "/dev"),
            ("--proc", "/proc"),
            ("--bind", self.temp, "/tmp"),
        ]
        mounts += [("--dev-bind", device, device) for device in devices()]
        libraries = programs(root)
        mounts += [("--ro-bind", path, path) for path in libraries if not path.is_relative_to(root)]
        for number, folder in enumerate(policy.granted):
            (scratch / f"grant-{number}").symlink_to(folder)
            (view := scratch / f"view-grant-{number}").mkdir()
            mounts.append(("--ro-bind", view, folder))
        mounts.append(("--bind", scratch / "view", root))
        sealed = [path for path in policy.sealed if path not in policy.hidden]
        mounts += [("--ro-bind", scratch / "view" / path.relative_to(root), path) for path in sealed]
        shown = (root, *libraries, *policy.granted)
        hidden = [path for path in policy.hidden if path.exists() and any(map(path.is_relative_to, shown))]
        mounts += [("--tmpfs", path) if path.is_dir() else ("--ro-bind", os.devnull, path) for path in hidden]
        in_hiding = [path for path in libraries if any(map(path.is_relative_to, hidden))]
        mounts += [("--ro-bind", path, path) for path in in_hiding] + [("--bind", self.temp, self.temp)]
        mounts += [("--remount-ro", path) for path in (*filter(Path.is_dir, hidden), "/")]
        options = [
            "--unshare-all",
            "--unshare-user",
            "--uid",
            os.getuid(),
            "--gid",
            os.getgid(),
            "--die-with-parent",
        ]
        options += [
            "--cap-drop",
            "ALL",
            "--seccomp",
            9,
            *(word for mount in mounts for word in mount),
            "--chdir",
            cwd,
        ]
        return ["unshare", "-Urm", "sh", "-c", _MOUNT, str(scratch), *map(str, options), "--", *argv]
