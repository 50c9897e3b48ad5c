"""The system calls that a confined command may not make, compiled by libseccomp."""

import ctypes
import errno
import functools
import socket
import tempfile
from collections.abc import Iterator
from typing import Any

ALLOW, REFUSE = 0x7FFF0000, 0x50000 | errno.EPERM
NOT_EQUAL, ABOVE, MASKED_EQUAL = 1, 6, 7
ALWAYS = "io_uring_setup keyctl add_key request_key"
# Landlock has no say in these, and there is no namespace to keep them in.
WITHOUT_NAMESPACES = """
    socket chmod fchmod fchmodat chown fchown lchown fchownat utime utimes utimensat futimesat setxattr
    lsetxattr fsetxattr removexattr lremovexattr fremovexattr shmget shmat shmctl msgget msgsnd msgrcv msgctl
    semget semop semtimedop semctl mq_open mq_unlink setpriority ioprio_set
"""
NEWER_CALLS = (452, 463, 466, 469)  # fchmodat2, setxattrat, removexattrat, file_setattr, on any processor
SIGNALS = "kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo pidfd_send_signal"


class _Comparison(ctypes.Structure):
    _fields_ = (
        ("argument", ctypes.c_uint),
        ("how", ctypes.c_int),
        ("a", ctypes.c_uint64),
        ("b", ctypes.c_uint64),
    )


@functools.cache
def compiled(*, has_namespaces: bool, may_signal: bool = True) -> bytes:
    """The filter, as the kernel takes it. Raises `OSError` without libseccomp."""
    library = ctypes.CDLL("libseccomp.so.2")
    library.seccomp_init.restype = ctypes.c_void_p
    rules = ctypes.c_void_p(library.seccomp_init(ALLOW))
    for call, *comparisons in _refused(has_namespaces, may_signal):
        number = call if isinstance(call, int) else library.seccomp_syscall_resolve_name(call.encode())
        array = (_Comparison * len(comparisons))(*comparisons)
        library.seccomp_rule_add_array(rules, REFUSE, number, len(comparisons), array)  # some are x86's alone
    with tempfile.TemporaryFile() as file:
        library.seccomp_export_bpf(rules, file.fileno())
        library.seccomp_release(rules)
        file.seek(0)
        return file.read()


def _refused(has_namespaces: bool, may_signal: bool) -> Iterator[tuple[Any, ...]]:
    yield from ((name,) for name in f"{ALWAYS} {'' if may_signal else SIGNALS}".split())
    if has_namespaces:
        # Beyond netlink come families, such as a virtual machine's sockets, that no namespace holds in.
        yield "socket", _Comparison(0, ABOVE, 16)
        return
    yield from ((call,) for call in (*WITHOUT_NAMESPACES.split(), *NEWER_CALLS))
    for kind in (socket.SOCK_DGRAM, socket.SOCK_RAW):  # such a pair can send to any address
        yield "socketpair", _Comparison(1, MASKED_EQUAL, 0xF, kind)
    yield "prlimit64", _Comparison(0, NOT_EQUAL, 0)
