"""`set_value` and the calls that update a variable never overlap, and never deadlock."""

import copy
import pickle
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import dask.array
import pytest

import symgrad
import symgrad.tensor as st
from symgrad.backends.cuda import devices
from tests.support.children import in_child
from tests.support.cuda.stand_in import Interpreted
from tests.support.interruptions import interrupted

x = st.dscalar("x")


def running(action):
    """An op that is the identity, and runs the action."""
    return symgrad.as_op(st.dscalar, st.dscalar)(lambda value: (action(), value)[1])


def during(call, inside, action):
    """Do the action while another thread is inside the call."""
    thread = threading.Thread(target=call, daemon=True)
    thread.start()
    assert inside.wait(30)
    action()
    thread.join(30)
    assert not thread.is_alive()


@pytest.fixture
def slow():
    inside = threading.Event()
    return inside, running(lambda: (inside.set(), time.sleep(0.03)))


@pytest.mark.parametrize("engine", ["FAST_COMPILE", "FAST_RUN", "cuda", "dask"])
def test_a_value_that_is_set_during_a_call_is_kept(engine, slow, monkeypatch):
    (inside, pause), w, calls = slow, symgrad.shared(0.0), symgrad.shared(0)
    updates = {w: w + pause(x), calls: calls + 1}
    if engine == "dask":
        rows = st.dvector()
        monkeypatch.setattr(symgrad.config, "mode", "FAST_COMPILE")
        f = symgrad.distributed.function(
            [x], rows.sum(), {rows: dask.array.ones(4, chunks=2)}, updates=updates
        )
    elif engine == "cuda":
        device = Interpreted(threads=4)
        monkeypatch.setattr(devices, "current", lambda: device)
        f = symgrad.function([x], [], updates=updates, device="cuda")
    else:
        f = symgrad.function([x], [], engine, updates)
    during(lambda: f(1.0), inside, lambda: w.set_value(100.0))
    assert (w.get_value(), calls.get_value()) == (100, 1)


def test_a_seed_during_a_call_restarts_every_draw(slow):
    (inside, pause), stream = slow, st.random.RandomStream(1)
    f = symgrad.function([], [pause(stream.normal()), stream.uniform()], "FAST_COMPILE")
    first = f()
    inside.clear()
    during(f, inside, lambda: stream.seed(1))
    assert f() == first


def test_a_loop_of_calls_lets_set_value_in():
    w, calls, stop = symgrad.shared(0.0), [], threading.Event()
    pause = running(lambda: (calls.append(None), time.sleep(0.003)))
    f = symgrad.function([], [], "FAST_COMPILE", {w: pause(w)})

    def train():
        while not stop.is_set() and len(calls) < 1000:
            f()

    with ThreadPoolExecutor(1) as other:
        other.submit(train)
        for number in range(1, 11):
            time.sleep(0.002)
            w.set_value(number)
        stop.set()
    assert w.get_value() == 10 and len(calls) < 500


def test_set_value_waits_for_no_call_that_only_reads_the_variable():
    w, total = symgrad.shared(1.0), symgrad.shared(0.0)
    inside, done = threading.Event(), threading.Event()
    pause = running(lambda: (inside.set(), done.wait(60)))
    f = symgrad.function([], [], "FAST_COMPILE", {total: pause(w)})
    during(f, inside, lambda: (w.set_value(2.0), done.set()))
    assert (w.get_value(), total.get_value()) == (2, 1)


@pytest.mark.parametrize("step", [1, -1])
def test_an_op_sets_a_variable_that_a_waiting_call_updates(step):
    a, b, inside = symgrad.shared(0.0), symgrad.shared(0.0), threading.Event()
    setting = running(lambda: (inside.set(), time.sleep(0.03), a.set_value(7), b.set_value(10)))
    f = symgrad.function([], [], "FAST_COMPILE", {a: setting(a) + 1})
    g = symgrad.function([], [], "FAST_COMPILE", [(a, a + 1), (b, b + 1)][::step])
    second = threading.Thread(target=g, daemon=True)
    during(f, inside, second.start)
    second.join(30)
    assert (a.get_value(), b.get_value()) == (2, 11)


def test_calls_that_update_overlapping_variables_lose_nothing():
    counts = [symgrad.shared(0) for _ in range(3)]
    pairs = [(counts[at - 1], counts[at]) for at in range(3)]
    steps = [symgrad.function([], [], "FAST_COMPILE", {a: a + 1, b: b + 1}) for a, b in pairs]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda step: [step() for _ in range(300)], steps))
    assert [count.get_value() for count in counts] == [600] * 3


@pytest.mark.parametrize("name", ["call", "set_value"])
def test_ctrl_c_at_any_moment_leaves_no_lock_held(name):
    a, b, moment = symgrad.shared(0.0), symgrad.shared(0.0), 0
    f = symgrad.function([], [], "FAST_COMPILE", {a: b, b: a})
    work = f if name == "call" else lambda: a.set_value(1.0)

    def are_free():
        return [x.lock.mutex.acquire(False) and not x.lock.mutex.release() for x in (a, b)]

    with ThreadPoolExecutor(1) as other:
        while interrupted(work, moment):
            assert other.submit(are_free).result() == [True, True]
            moment += 1
    assert moment > 10


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda item: pickle.loads(pickle.dumps(item))])
def test_a_copy_of_a_variable_that_is_being_updated_is_free(copied):
    w, copies = symgrad.shared(1.0), []
    inside, done = threading.Event(), threading.Event()
    pause = running(lambda: (inside.set(), done.wait(60)))
    f = symgrad.function([], [], "FAST_COMPILE", {w: pause(w) + 1})
    during(f, inside, lambda: (copies.append(copied(w)), copies[0].set_value(5.0), done.set()))
    assert (w.get_value(), copies[0].get_value()) == (2, 5)


def test_set_value_in_a_forked_child_and_under_compat():
    script = """
import time
from symgrad.compat import install
install()
import theano
w, s, inside = theano.shared(0.0), st.dscalar("s"), threading.Event()
pause = symgrad.as_op(st.dscalar, st.dscalar)(lambda a: (inside.set(), time.sleep(0.1), a)[2])
f = theano.function([theano.In(s, value=0.0, update=s + 1)], [], "FAST_COMPILE", {w: pause(w) + 1})

def during(action):
    inside.clear()
    (thread := threading.Thread(target=f)).start()
    inside.wait()
    action()
    thread.join()

def in_fork():
    if os.fork() == 0:
        signal.alarm(20)
        w.set_value(3)
        print(w.get_value(), flush=True)
        os._exit(0)
    os.wait()

during(in_fork)
during(lambda: w.set_value(100))
during(lambda: f.__setitem__("s", 50))
print(w.get_value(), f["s"])
"""
    assert [*map(float, in_child(script))] == [3, 101, 50]
