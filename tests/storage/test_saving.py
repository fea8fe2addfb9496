"""save, load and pickle. SYMGRAD_TEST_MUTATIONS=5000 tries more damaged files."""

import copy
import io
import json
import os
import pickle
import random
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import symgrad
import symgrad.tensor as st
from symgrad import function, grad, load, save
from symgrad.core.variable import toposort
from symgrad.gradient import GradUndefinedError
from symgrad.graph import Op, equal_computations, graph_replace
from symgrad.ops import elementwise
from symgrad.ops.products import MatMul
from symgrad.storage import catalogue
from tests.storage.saved import samples
from tests.storage.saved.samples import Scaled, evaluated
from tests.support.children import in_child
from tests.support.modes import in_both_modes
from tests.support.op_table import checks
from tests.support.op_table.rows import CASES, FAMILIES
from tests.support.user_ops import Cube

KEPT = Path(__file__).parent / "saved" / "version_1.zip"
MUTATIONS = int(os.environ.get("SYMGRAD_TEST_MUTATIONS", "400"))
x = st.dvector("x")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.zip"


@pytest.fixture
def reloaded(path):
    return lambda obj: save(path, obj) or load(path)


@pytest.fixture(params=["save", "pickle"])
def stored(request, reloaded):
    return reloaded if request.param == "save" else lambda obj: pickle.loads(pickle.dumps(obj))


def members_of(path):
    with zipfile.ZipFile(path) as file:
        return {name: file.read(name) for name in file.namelist()}


def write_members(path, members, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as file:
        for name, content in members.items():
            file.writestr(name, content)


def altered(path, obj, old, new, member="graph.json"):
    save(path, obj)
    members = members_of(path)
    assert old in members[member]
    write_members(path, members | {member: members[member].replace(old, new)})
    return path


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("declared", [False, True])
def test_every_row_comes_back_with_its_gradients(family, declared, reloaded):
    rows = [samples.row(case, declared)[:2] for case in FAMILIES[family]]
    for case, old, new in zip(FAMILIES[family], rows, reloaded(rows), strict=True):
        assert equal_computations(old[1], new[1], old[0], new[0]), case
        states = [[(y.type, y.name, y.weak) for y in outputs] for _, outputs in (old, new)]
        assert states[0] == states[1], case


@pytest.mark.parametrize("make", [samples.loops, samples.draws, samples.marks])
def test_a_graph_comes_back_and_keeps_its_state_apart(make, stored):
    sample = make()
    evaluated(*sample)
    twin = stored(sample)
    for _ in range(2):
        for result, expected in zip(evaluated(*twin), evaluated(*sample), strict=True):
            checks.assert_same(result, expected)


def test_a_loaded_loop_differentiates_and_compiles(reloaded):
    slope = grad(symgrad.reduce(lambda item, total: total * item, x, np.float64(1))[0], x)
    new_x, new_slope = reloaded([x, slope])
    assert_allclose(function([new_x], grad(new_slope[0], new_x))([2, 3, 5]), [0, 5, 3])


def check_model(model):
    (weights, calls), data = model["shared"], np.array([[1.0, 2], [3, 4]])
    start = weights.get_value()
    slope = 2 * data.T @ (data @ start)
    assert_allclose(function([model["x"]], model["slope"], "FAST_COMPILE")(data.tolist()), slope)
    assert model["train"](data) == {"cost": ((data @ start) ** 2).sum(), ("calls", 1): 0}
    assert_allclose(weights.get_value(), start - 0.125 * slope)
    assert model["train"](rate=0, x=data)["calls", 1] == 1
    assert function([], calls, "FAST_COMPILE")() == calls.get_value() - 1 == 2
    assert (weights.name, weights.type.shape, model["train"].source) == ("weights", (2,), "")
    with pytest.raises(ValueError, match="argument 0 of train"):
        model["train"](np.ones((2, 3)))
    null, disconnected, length, nothing = model["others"]
    with pytest.raises(GradUndefinedError, match="topk"):
        function([], null)
    assert isinstance(disconnected.type, symgrad.gradient.DisconnectedType)
    assert ((model["x"] / length).dtype, nothing) == ("float32", None)


def test_a_function_keeps_its_signature_and_shares_state_with_its_variables(stored):
    check_model(stored(samples.model()))


@in_both_modes
def test_a_function_keeps_its_layout_mode_and_profile(mode, stored):
    one, several = stored([function([x], y, mode, profile=True) for y in (-x, [-x])])
    assert (one([2]).tolist(), [y.tolist() for y in several([2])]) == ([-2], [[-2]])
    assert bool(one.source) == (mode == "FAST_RUN")
    assert one.profile is not None


def test_a_gradient_still_counts_the_inputs_of_its_cost_as_used(stored):
    y = st.dscalar()
    new_x, new_y, slope = stored([x, y, grad(x.sum() + y, y)])
    assert function([new_x, new_y], slope, "FAST_COMPILE")([1], 2) == 1


def test_values_keep_their_bits(reloaded):
    arrays = [np.float64(-0.0), np.float32(0.1), np.uint64(2**64 - 1), np.True_, np.zeros((0, 3))]
    arrays += [np.uint64(0xFFF8000000000123).view("float64"), np.float32(-np.inf), np.eye(3, 2).T]
    constants, shared = reloaded(
        [list(map(make, arrays)) for make in (st.constant, symgrad.shared)]
    )
    for array, constant, variable in zip(arrays, constants, shared, strict=True):
        for value in (constant.data, variable.get_value(borrow=True)):
            assert (value.dtype, value.shape) == (array.dtype, array.shape)
            assert value.tobytes() == array.tobytes()
        assert variable.get_value(borrow=True).flags.writeable


def test_the_kept_file_of_version_1_opens_whole(monkeypatch):
    monkeypatch.setattr(samples.Scaled, "__module__", "tests.saved.samples")  # As the file has it.
    kept = load(KEPT)
    for inputs, outputs, arguments, expected in kept["samples"]:
        for result, reference in zip(evaluated(inputs, outputs, arguments), expected, strict=True):
            assert result.dtype == reference.dtype
            is_finite = np.isfinite(reference)
            np.testing.assert_array_equal(result[~is_finite], reference[~is_finite])
            tolerance = 1e-5 if result.dtype == "float32" else 1e-10
            checks.assert_near(result[is_finite], reference[is_finite], tolerance)
    check_model(kept["model"])


def test_every_op_of_the_kept_file_has_its_name_and_fields():
    """A new op only adds a name. One that is gone, or has other fields, needs a new version."""
    document = json.loads(members_of(KEPT)["graph.json"])
    found = {entry[1]: set(entry[2]) for entry in document["graph"] if entry[0] == "op"}
    assert found.pop("user") == {"module", "name", "properties"}
    fields = {name: set(kind.stored_fields()) for name, kind in catalogue.op_classes().items()}
    fields |= {name: set() for name in elementwise.BY_NAME}
    assert found == {name: fields.get(name) for name in found}


def test_a_file_has_the_lowest_version_that_holds_its_graph(path, monkeypatch):
    monkeypatch.setattr(MatMul, "format_version", 2)
    for graph, version in ((x + x, 1), (x @ x, 2), (symgrad.map(lambda _: x @ x, x)[0], 2)):
        save(path, graph)
        assert json.loads(members_of(path)["graph.json"])["version"] == version
        assert load(path).ndim == graph.ndim


class Shifted(Op):
    __props__ = ("amount",)
    itypes = otypes = (st.dvector,)

    def __init__(self, by):
        self.amount, self.twice = by, 2 * by

    def perform(self, node, inputs, output_storage):
        output_storage[0][0] = inputs[0] + self.twice


class Doubling(Shifted):
    def __init__(self, by):
        super().__init__(2 * by)


class Undescribed(Shifted):
    __props__ = None


@symgrad.as_op(st.dvector, st.dvector)
def backwards(array):
    return array[::-1]


def test_users_ops_come_back_with_their_rules(stored):
    new_x, y, z = stored([x, Scaled(2.0)(Cube()(x)), backwards(Shifted(3)(x))])
    results = evaluated([new_x], [grad(y.sum(), new_x), z], [[1, 2]])
    assert_array_equal(results, [[6, 24], [8, 7]])


def test_a_new_process_needs_users_ops_and_imports_none(path):
    count = symgrad.shared(5.0)
    save(path, function([x], Cube()(x).sum() + count, "FAST_COMPILE", {count: count + 1}))
    script = """if True:
        import sys, symgrad
        assert "symgrad.storage.archive" not in sys.modules
        try:
            symgrad.load(sys.argv[1])
        except ValueError as error:
            print(error, "tests.support.user_ops" in sys.modules)
        import tests.support.user_ops
        f = symgrad.load(sys.argv[1])
        print(f([1, 2]), f([1, 2]))
    """
    command, root = [sys.executable, "-c", script, path], Path(__file__).parents[2]
    output = subprocess.run(command, cwd=root, capture_output=True, text=True, check=True).stdout
    assert (
        "the op Cube of the module tests.support.user_ops: import that first False\n14.0 15.0"
        in output
    )


@pytest.mark.parametrize(
    ("module", "name"),
    [("os", "getcwd"), ("builtins", "dict"), ("symgrad.ops.products", "MatMul"), ("this", "Cube")],
)
def test_a_file_can_name_only_users_ops(module, name, path):
    names = f'"module":"{module}","name":"{name}"'.encode()
    with pytest.raises(ValueError, match=f"needs the op {name}"):
        load(altered(path, Cube()(x), b'"module":"tests.support.user_ops","name":"Cube"', names))
    assert "this" not in sys.modules


halved = symgrad.custom_grad(lambda x: x * x, lambda inputs, outputs, grads: [grads[0] / 2])


@pytest.mark.parametrize(
    ("obj", "error", "words"),
    [
        (symgrad.as_op(st.dvector, st.dvector)(lambda a: a)(x), ValueError, "top level"),
        (Undescribed(1)(x), ValueError, "__props__"),
        (Doubling(1)(x), ValueError, "must make it again"),
        (Scaled(1, (len,))(x), TypeError, "cannot save <built-in function len>"),
        ({"rng": st.random.RandomStream()}, TypeError, "cannot save <RandomStream>"),
        (np.array([None]), TypeError, "cannot save array"),
    ],
)
def test_what_needs_code_is_refused_and_the_old_file_stays(obj, error, words, path):
    path.write_bytes(b"old")
    with pytest.raises(error, match=words):
        save(path, obj)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (b"old", [path])


def test_a_function_needs_no_rule(stored, reloaded):
    y = symgrad.map(halved, halved(x))[0]
    matrix = st.linalg.inv(st.diag(x))
    f = reloaded(stored(function([x], [y, grad(y.sum(), x), matrix[0]], "FAST_COMPILE")))
    assert_array_equal(f([1, 2]), [[1, 16], [0.25, 0.25], [1, 0]])


@pytest.mark.parametrize("step", ["numpy.lib.format.write_array", "os.fsync", "os.replace"])
@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
def test_a_save_that_fails_midway_leaves_the_old_file(step, error, path, monkeypatch):
    def fail(*_, **__):
        raise error

    save(path, "old")
    monkeypatch.setattr(step, fail)
    with pytest.raises(error):
        save(path, symgrad.shared([1.0]))
    assert (load(path), list(path.parent.iterdir())) == ("old", [path])


def test_a_save_keeps_links_and_permissions_and_no_path_of_the_machine(path):
    path.touch(0o600)
    (link := path.with_name("link")).symlink_to(path)
    save(link, samples.loops())
    assert (link.is_symlink(), path.stat().st_mode & 0o777) == (True, 0o600)
    assert b"samples.py" not in path.read_bytes()
    with pytest.raises(FileNotFoundError):
        load(path.with_name("absent"))


matrix, integers = st.dmatrix(), st.lvector()
sized = st.dvector(shape=(3,))


@pytest.mark.parametrize(
    ("obj", "old", "new", "words"),
    [
        (x, b'"version":1', b'"version":3', "format version 3"),
        (x, b'"symgrad"', b'"other"', "not a symgrad file"),
        (x, b'"weak"', b'"strong"', "missing or unknown"),
        (x, b'{"variable":0}', b"[" * 100_000 + b"]" * 100_000, "RecursionError"),
        (x, b"[null]", str([1] * 33).encode(), "at most 32 axes"),
        (-x, b"negative", b"system", "no such op"),
        (-x, b"0,[0],[0]", b"0,[1],[0]", "nothing has the number"),
        (-x, b"0,[0],[0]", b"0,[0,0],[0]", "cannot take"),
        (x > x, b'"bool"', b'"int8"', "said to give int8"),
        (sized[1:], b'",[2]]', b'",[9]]', "said to give float64.9."),
        (st.constant([1.0, 2]), b"[2]", b"[9]", "declared with shape"),
        (symgrad.shared(np.float32(1)), b"float32", b"float64", "not of its type"),
        ([np.ones(1), np.ones(1)], b'"array":1', b'"array":0', "no such value"),
        (x.sum(), b'"add"', b'"print"', "cannot have the fields"),
        (x.sum(), b'"tuple":[0]', b'"tuple":[1]', "cannot take"),
        (x[integers], b"int64", b"float64", "cannot take"),
        (st.linalg.cholesky(matrix), b"float64", b"int8", "cannot take"),
        (st.linspace(0, 1, integers[0]), b"is {}", b"is {:99999999999}", "cannot take"),
        (symgrad.map(lambda a: -a, x)[0], b'"items":{"tuple":[{"variable":2}]}',
         b'"items":{"tuple":[]}', "not among"),
    ],
    ids=lambda item: item if isinstance(item, str) else "",
)  # fmt: skip
def test_an_altered_graph_is_refused(obj, old, new, words, path):
    with pytest.raises(ValueError, match=words):
        load(altered(path, obj, old, new))


@in_both_modes
def test_lengths_that_a_file_claims_for_a_loop_or_a_result_are_checked(mode, path):
    sums = symgrad.map(lambda row: row.sum(), matrix)[0]
    new_matrix, new_sums = load(altered(path, [matrix, sums], b'64",[null]]', b'64",[64]]'))
    assert new_sums.type.shape == (None,)
    with pytest.raises(ValueError, match="must have length 64"):
        function([new_matrix], new_sums, mode)(np.ones((2, 3)))


def test_a_kernel_checks_an_order_that_no_sort_gave():
    slope = grad(st.sort(x) @ x, x)
    (order,) = (node.outputs[0] for node in toposort([slope]) if str(node.op) == "argsort")
    f = function([x, integers], graph_replace(slope, {order: integers}))
    with pytest.raises(IndexError):
        f([1, 2], [0, 2**40])


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (b"(2,), }" + b" " * 15, b"(2000000000000000,), }", "claims the shape"),
        (b"'|b1'", b"'|O' ", "dtype object"),
        (b"\1\1", b"\1\2", "other numbers"),
    ],
)
def test_an_altered_array_is_refused(old, new, words, path):
    with pytest.raises(ValueError, match=words):
        load(altered(path, np.array([True, True]), old, new, "0.npy"))


def test_a_file_cannot_claim_more_than_it_holds(path):
    save(path, np.zeros(100_000))
    members = members_of(path)
    for change in ("overlap", "size"):
        with zipfile.ZipFile(path, "w") as file:
            for name, content in members.items():
                file.writestr(name, content)
            if change == "overlap":
                file.filelist.append(file.filelist[-1])
            else:
                file.filelist[-1].file_size = file.filelist[-1].compress_size = 2**50
        with pytest.raises(ValueError, match="claims more data than it holds"):
            load(path)


def test_loops_cannot_multiply_the_work_of_loading(path):
    def chain(item):
        for _ in range(1000):
            item = st.sin(item)
        return item

    save(path, symgrad.map(chain, x)[0])
    document = json.loads(members_of(path)["graph.json"])
    document["graph"] += [document["graph"][-2]] * 1000
    write_members(path, {"graph.json": json.dumps(document)})
    with pytest.raises(ValueError, match="repeat their bodies"):
        load(path)


def test_damaged_bytes_are_refused_or_change_nothing(path):
    weights = symgrad.shared(np.arange(3.0))
    save(path, [x, x @ weights])
    whole, generator = path.read_bytes(), random.Random(0)
    for end in range(0, len(whole), 13):
        path.write_bytes(whole[:end])
        with pytest.raises(ValueError, match="cannot load"):
            load(path)
    for _ in range(MUTATIONS):
        at, content = generator.randrange(len(whole)), bytearray(whole)
        content[at : at + generator.choice([1, 1, 1, 4])] = generator.choice(
            [b"", b"\xff", b"\xff" * 4, generator.randbytes(1), generator.randbytes(4)]
        )
        path.write_bytes(content)
        try:
            loaded = load(path)
        except ValueError:
            continue
        save(path, loaded)
        assert path.read_bytes() == whole


def mutated(document, generator):
    places = [(document, key) for key in document]
    for holder, key in places:
        if isinstance(item := holder[key], list | dict):
            places += [(item, at) for at in (item if isinstance(item, dict) else range(len(item)))]
    (holder, key), (other, at) = generator.choices(places, k=2)
    item = holder[key]
    alike = [part[at] for part, at in places if type(part[at]) is type(item)]
    choices = [None, -1, 2**70, 1.5, "", [], {}, other[at], *generator.choices(alike, k=6)]
    if isinstance(item, int):
        choices += [item + 1, item - 1, not item] * 4
    if isinstance(item, list):
        choices += [item[1:], item[:-1], item + item[-1:], item[::-1]] * 2
    holder[key] = copy.deepcopy(generator.choice(choices))
    return document


def test_a_damaged_document_is_refused_or_gives_a_graph_with_true_types(path):
    generator, ran = random.Random(0), 0
    makers = [samples.loops, samples.draws, samples.marks, lambda: (samples.model(),)]
    for turn in range(MUTATIONS):
        if turn % 10 == 0:
            make = makers[turn // 40 % 4] if turn % 40 == 0 else None
            save(path, sample := make() if make else samples.row(generator.choice(CASES)))
            members = members_of(path)
        document = mutated(json.loads(members["graph.json"]), generator)
        write_members(path, members | {"graph.json": json.dumps(document)})
        try:
            loaded = load(path)
        except ValueError:
            continue
        try:
            outputs = [st.as_tensor(y) for y in loaded[1]]
            results = evaluated(loaded[0], outputs, sample[2])
        except (ValueError, TypeError, IndexError, KeyError):  # It is another, sound, graph.
            continue
        ran += 1
        for y, result in zip(outputs, results, strict=True):
            assert y.dtype == result.dtype
            assert y.type.admits(result.shape)
    assert ran > MUTATIONS / 20


def test_picklers_that_overlap_each_get_the_whole_graph():
    chain = [x]
    for _ in range(3000):
        chain.append(-chain[-1])
    files = [io.BytesIO(), io.BytesIO()]
    picklers = list(map(pickle.Pickler, files))
    for depth in (1000, 2000, 3000):
        for pickler in picklers:
            pickler.dump(chain[depth])
    for file in files:
        reader = pickle.Unpickler(io.BytesIO(file.getvalue()))
        assert [len(toposort([reader.load()])) for _ in range(3)] == [1000, 2000, 3000]


def test_a_new_process_knows_every_stored_op():
    script = """
from symgrad.storage import catalogue
print(*catalogue.op_classes())
"""
    assert {*in_child(script)} == {*catalogue.op_classes()}
