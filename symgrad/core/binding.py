"""The one way up from a lower layer: a variable's methods find their functions here.

`symgrad.tensor` fills the namespace, and importing any part of symgrad imports that.
"""

from types import SimpleNamespace
from typing import Any

functions: Any = SimpleNamespace()
