"""These tests need the pymc extra. With SYMGRAD_TEST_PYMC=1, its absence is an error."""

import os
from importlib.util import find_spec

if not find_spec("pymc") and not os.environ.get("SYMGRAD_TEST_PYMC"):
    collect_ignore_glob = ["test_*.py"]
