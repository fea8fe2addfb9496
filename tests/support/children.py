"""Run a script in a new process."""

import os
import subprocess
import sys
from pathlib import Path

import symgrad

PRELUDE = """
import hashlib, os, pickle, signal, sys, threading
import numpy as np
import symgrad, symgrad.tensor as st
x = st.dvector("x")
signal.signal(signal.SIGINT, signal.default_int_handler)
"""


def in_child(script, stdin=b"", **environment):
    """What the script prints in a new process."""
    done = subprocess.run(
        [sys.executable, "-c", PRELUDE + script],
        input=stdin,
        env=os.environ | environment,
        cwd=Path(symgrad.__file__).parents[1],
        capture_output=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode().split()
