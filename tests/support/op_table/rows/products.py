from tests.support.op_table.case import case, real, single, truth, whole

A, B, V = real(3, 4), real(4, 2), real(4)

CASES = [
    case("matmul", V, real(4, seed=1)),
    case("matmul", A, V),
    case("matmul", V, B),
    case("matmul", A, B),
    case("matmul", real(7, 8), real(8, 6)),
    case("matmul", real(2, 3, 4), B),
    case("matmul", real(2, 3, 4), V),
    case("matmul", V, real(3, 4, 2)),
    case("matmul", real(2, 1, 3, 4), real(3, 4, 2)),
    case("matmul", real(3, 0), real(0, 2)),
    case("matmul", single(3, 4), single(4, 2)),
    case("matmul", single(3, 4), B),
    case("matmul", whole(3, 4, low=-99, high=99, dtype="int8"), whole(4, 2, dtype="int8")),
    case("matmul", truth(3, 4), truth(4, 2)),
    case("dot", A, B),
    case("dot", real(), A),
    case("dot", real(2, 3, 4), real(3, 4, 2)),
    case("outer", B, V),
]
