"""`launcher.py RULES ARGV…` puts itself under Landlock and seccomp, and then becomes the command."""

import ctypes
import json
import os
import struct
import sys

CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446
NO_NEW_PRIVILEGES, SET_SECCOMP, FILTER = 38, 22, 2
LIST, READ, OF_FILES = 0b1000, 0b1101, 0b1100_0000_0000_0111  # Landlock's rights
OWN_SOCKETS_AND_SIGNALS = 0b11


def main(rules_file: str, *argv: str) -> None:
    if sys.platform != "linux":
        raise OSError("it needs Linux")
    with open(rules_file) as file:  # noqa: PTH123
        rules = json.load(file)
    libc = ctypes.CDLL(None, use_errno=True)

    def checked(result: int) -> int:
        if result < 0:
            sys.exit(f"The sandbox could not start: {os.strerror(ctypes.get_errno())}")
        return result

    everything = (1 << (16 if rules["version"] >= 5 else 15)) - 1
    attributes = struct.pack("QQQ", everything, 0, OWN_SOCKETS_AND_SIGNALS if rules["version"] >= 6 else 0)
    ruleset = checked(libc.syscall(CREATE_RULESET, attributes, len(attributes), 0))
    for kind, rights in (("list", LIST), ("read", READ), ("write", everything)):
        for path in filter(os.path.exists, rules[kind]):
            descriptor = os.open(path, os.O_PATH)
            allowed = rights if os.path.isdir(path) else rights & OF_FILES  # noqa: PTH112
            checked(libc.syscall(ADD_RULE, ruleset, 1, struct.pack("=Qi", allowed, descriptor), 0))
            os.close(descriptor)
    checked(libc.prctl(NO_NEW_PRIVILEGES, 1, 0, 0, 0))
    checked(libc.capset(struct.pack("Ii", 0x20080522, 0), bytes(24)))  # root keeps none of its powers
    checked(libc.syscall(RESTRICT_SELF, ruleset, 0))
    program = ctypes.create_string_buffer(code := bytes.fromhex(rules["filter"]))
    checked(
        libc.prctl(SET_SECCOMP, FILTER, struct.pack("HP", len(code) // 8, ctypes.addressof(program)), 0, 0)
    )
    os.execvp(argv[0], argv)


if __name__ == "__main__":
    main(*sys.argv[1:])
