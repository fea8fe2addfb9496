"""`python -m symgrad.compat script.py arguments`, or with `-m module` in the script's place."""

import os
import runpy
import sys

from symgrad.compat import install

_USAGE = "usage: python -m symgrad.compat (script.py | -m module) [arguments]"


def main(arguments: list[str]) -> None:
    is_module = arguments[:1] == ["-m"]
    sys.argv = arguments[is_module:]
    if not sys.argv or sys.argv[0].startswith("-"):
        sys.exit(_USAGE)
    install()
    if is_module:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    elif os.path.exists(script := sys.argv[0]):
        if not sys.flags.safe_path:  # As in Python, a script imports its neighbours.
            sys.path[0] = os.path.dirname(os.path.realpath(script))
        runpy.run_path(script, run_name="__main__")
    else:
        sys.exit(f"there is no script {script!r}\n{_USAGE}")


if __name__ == "__main__":
    main(sys.argv[1:])
