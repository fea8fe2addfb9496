"""Runs PyMC models on symgrad. Importing it registers the PyTensor mode "SYMGRAD"."""

from importlib.util import find_spec

if not find_spec("pymc"):
    raise ImportError(
        "symgrad.pymc needs Python 3.12 and the pymc extra: run pip install '.[pymc]' in "
        "symgrad's folder"
    )

from symgrad.pymc import linker
from symgrad.pymc.density import log_density
from symgrad.pymc.sampling import sample

__all__ = ["log_density", "sample"]

linker.register()
