"""Where the `codegem` program starts."""

import gc
import sys


def main() -> int:
    # Starting has a ceiling, and is nearly all imports: spare them the collector, and one that is not needed.
    gc.set_threshold(100_000)
    sys.modules["httpx._main"] = None  # type: ignore[assignment]  # its own command line, which loads click
    from codegem_jupyter import cli

    return cli.main()


if __name__ == "__main__":
    sys.exit(main())
