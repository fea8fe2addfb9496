from tests.support import image_references
from tests.support.op_table.case import case, given, positive, real


def row(name, *arguments, **keywords):
    return case(f"nnet.{name}", *arguments, reference=getattr(image_references, name), **keywords)


# Positive items, so that no sum cancels and relative errors mean something.
images, filters = positive(2, 2, 4, 5), positive(2, 2, 2, 3)

CASES = [
    row("conv2d", images, filters),
    row("conv2d", images, positive(2, 1, 3, 2), border_mode="half", subsample=(2, 1), num_groups=2),
    row("conv2d_transpose", positive(1, 2, 2, 2), filters, (1, 2, 4, 5), input_dilation=(2, 2)),
    row("pool_2d", images, (2, 2)),
    row("pool_2d", images, (3, 2), True, (2, 1), (1, 1), "average_exc_pad"),
    row("images2neibs", real(1, 2, 4, 5), given([2, 3]), given([1, 2])),
    row("images2neibs", real(1, 2, 4, 5), (3, 3), (2, 2), "wrap_centered"),
    row("neibs2images", real(4, 4), (2, 2), (1, 1, 4, 5), "ignore_borders"),
]
