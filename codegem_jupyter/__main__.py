"""Where the `codegem` program starts."""

import gc
import sys


def main() -> int:
    # Without these two, starting takes a fifth longer, and misses its ceiling.
    gc.set_threshold(100_000)
    sys.modules["httpx._main"] = None  # type: ignore[assignment]  # its own command line, which loads click
    from codegem_jupyter import cli

    return cli.main()


if __name__ == "__main__":
    sys.exit(main())
