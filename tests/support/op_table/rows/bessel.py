from tests.support.op_table.case import positive, real
from tests.support.op_table.rows.special import row

CASES = [
    *(row(f"special.{name}", real(3)) for name in "i0 i1 i0e i1e j0 j1".split()),
    *(row(f"special.{name}", positive(3), positive(3)) for name in "iv ive kv kve".split()),
]
