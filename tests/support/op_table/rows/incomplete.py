from tests.support.op_table.case import real
from tests.support.op_table.rows.special import row

SHAPE, UNIT = real(3, low=0.5, high=4.0), real(3, low=0.1, high=0.9)

CASES = [
    row("special.gammainc", SHAPE, SHAPE),
    row("special.gammaincc", SHAPE, SHAPE),
    row("special.betainc", SHAPE, SHAPE, UNIT),
    row("special.stdtr", SHAPE, real(3)),
    row("special.gammaincinv", SHAPE, UNIT),
    row("special.betaincinv", SHAPE, SHAPE, UNIT),
]
