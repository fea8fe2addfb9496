"""The table. Each module here is a family, and its `CASES` are found without being listed."""

import importlib
import pkgutil

FAMILIES = {
    module.name: importlib.import_module(f"{__name__}.{module.name}").CASES
    for module in pkgutil.iter_modules(__path__)
}
CASES = [case for family in FAMILIES.values() for case in family]
