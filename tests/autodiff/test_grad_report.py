import sys

import pytest

import symgrad
import symgrad.tensor as st
from symgrad.gradient import (
    DisconnectedInputError,
    GradNotImplementedError,
    GradUndefinedError,
    disconnected_grad,
    grad_report,
    zero_grad,
)
from symgrad.graph import Op

x, y = st.dvectors("x", "y")
a, M, k, i = st.dscalar("a"), st.dmatrix("M"), st.iscalar("k"), st.lvector("i")
ERRORS = {
    "disconnected": DisconnectedInputError,
    "undefined": GradUndefinedError,
    "not implemented": GradNotImplementedError,
}


class Ruleless(Op):
    itypes, otypes = (st.dvector,), (st.dvector,)


class Unfinished(Ruleless):
    def grad(self, inputs, output_grads):
        raise NotImplementedError("left for later")


def looped():
    return symgrad.scan(lambda row, k: st.topk(row, k), sequences=[M], non_sequences=[k])[0]


@pytest.mark.parametrize(
    ("output", "wrt", "status", "op", "reason"),
    [
        (st.topk(x, k), x, "defined", None, None),
        (x * k, k, "defined", None, None),
        (st.floor(x) + x, x, "defined", None, None),
        (st.floor(st.exp(x)) * y, x, "zero", "floor", "is zero"),
        (st.argmax(2 * x) * a, x, "zero", "argmax", "step function"),
        (zero_grad(x), x, "zero", "zero_grad", "is zero"),
        (x[i + 1], i, "disconnected", "indexing", "no gradient passes"),
        (disconnected_grad(-x), x, "disconnected", "disconnected_grad", "no gradient passes"),
        (symgrad.ifelse(a > 0, x, y), a, "disconnected", "ifelse", "no gradient passes"),
        (x, y, "disconnected", None, "does not depend"),
        (st.topk(x, k + 1) * k, k, "undefined", "topk", "counts the entries"),
        (looped(), k, "undefined", "topk", "counts the entries"),
        (Ruleless()(2 * x), x, "not implemented", "Ruleless", "neither grad nor L_op"),
    ],
)
def test_a_finding_names_its_cause_and_agrees_with_grad(output, wrt, status, op, reason):
    cost = output.sum()
    finding = grad_report(cost, wrt)[wrt]
    assert (finding.status, finding.op and str(finding.op)) == (status, op)
    assert finding.reason is None if reason is None else reason in finding.reason
    if status in ERRORS:
        with pytest.raises(ERRORS[status]):
            symgrad.grad(cost, wrt)
    else:
        is_zero = symgrad.pp(symgrad.grad(cost, wrt)) == f"zeros({wrt}.shape)"
        assert is_zero == (status == "zero")


def test_a_rule_that_raises_is_not_implemented():
    finding = grad_report(Unfinished()(x).sum(), [x])[0]
    assert finding.status == "not implemented" and "left for later" in finding.reason


def test_a_cost_built_on_a_missing_gradient():
    null = symgrad.grad(st.topk(x, k).sum(), k, null_gradients="return")
    assert grad_report(null, x)[x].status == "undefined"


def test_the_table_has_one_line_for_each_variable():
    odd = st.dvector("one\ntwo")
    best, line = st.topk(x, k), sys._getframe().f_lineno
    report = grad_report(best.sum(), [x, k, odd])
    assert [finding.variable for finding in report] == [x, k, odd]
    assert len(report) == 3 and k in report and y not in report
    assert report[k] is report[1] and report[k].line.number == line
    header, first, second, _ = map(str.split, str(report).splitlines())
    assert header == ["variable", "gradient", "op", "line", "reason"]
    assert first == ["x", "defined"]
    assert second[:4] == ["k", "undefined", "topk", f"test_grad_report.py:{line}"]


def test_a_deep_graph():
    deep = st.floor(x)
    for _ in range(2000):
        deep = st.sin(deep)
    assert str(grad_report(deep.sum(), x)[x].op) == "floor"


def test_bad_arguments():
    with pytest.raises(TypeError, match="scalar variable, not float64"):
        grad_report(x, x)
    with pytest.raises(TypeError, match="wrt must be a variable"):
        grad_report(a, [1])
