"""Nothing that a program can see changes when its step is compiled, or when code gives a run up."""

import sys
import threading

import numpy as np
import pytest
from both_ways import check_compiled, session_in

import evergraph.v1 as tf
from evergraph.base import messages
from evergraph.compiler import compiled_step, explanations
from evergraph.compiler.lowering import RULES
from evergraph.ir.refusals import Unsupported
from evergraph.ops.control import list_table


@pytest.mark.parametrize("changes_a_list", [False, True])
def test_a_branch_taken_by_chance_keeps_its_draws(changes_a_list):
    def body(i, kept, total):
        heads, noise = tf.random_uniform([], seed=3) < 0.25, lambda: tf.random_uniform([], seed=4)
        if changes_a_list:  # Only the usual branch is compiled, so the other turns are given up.
            kept = tf.cond(heads, lambda: kept.write(kept.size(), noise()), lambda: kept)
        return i + 1, kept, tf.cond(heads, lambda: total + noise(), lambda: total)

    turns, start = (
        tf.placeholder(tf.int32, []),
        tf.TensorArray(tf.float32, 0, True, element_shape=[]),
    )
    _, kept, total = tf.while_loop(lambda i, *_: i < turns, body, [0, start, 0.0])
    assert check_compiled([kept.stack(), total], [{turns: n} for n in (300, 200)], mode="auto")


def test_a_run_that_fails_a_check_draws_nothing():
    start = tf.placeholder(tf.int32, [1])
    moved = start + tf.cast(tf.random_uniform([1], seed=1) > 2, tf.int32)
    noisy = tf.slice(tf.random_uniform([6], seed=2), moved, [-1])  # Compiled for a start of zero.
    check_compiled(noisy, [{start: [n]} for n in (0, 2, 0, 3)])


def test_a_rare_branch_does_not_lay_the_lists_out_on_every_turn(monkeypatch):
    def body(i, rows, rare):
        rare = tf.cond(tf.equal(i % 10, 0), lambda: rare.write(rare.size(), 1.0), lambda: rare)
        return i + 1, rows.write(i, tf.cast(i, tf.float32)), rare

    turns, laid_out, original = tf.placeholder(tf.int32, []), [], list_table.TensorList.written
    lists = [tf.TensorArray(tf.float32, 0, dynamic_size=True) for _ in range(2)]
    _, rows, rare = tf.while_loop(lambda i, *_: i < turns, body, [0, *lists])
    spy = lambda items: laid_out.append(len(items)) or original(items)  # noqa: E731
    monkeypatch.setattr(list_table.TensorList, "written", spy)
    with session_in("auto") as session:
        assert session.run([rows.size(), rare.size()], {turns: 4000}) == [4000, 400]
    assert sum(laid_out) < 100 * 4000


@pytest.mark.parametrize("mode, size", [("never", 1000), ("always", 1), ("always", 300_000)])
def test_denormals_are_flushed(mode, size):
    x = tf.placeholder(tf.float32, [size])
    with session_in(mode) as session:
        assert not session.run(x * 1e-10, {x: np.full(size, 1e-30)}).any()
    assert np.float32(1e-30) * np.float32(1e-10) > 0


@pytest.mark.parametrize("mode", ["never", "always"])
@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64])
def test_integers_divide_at_their_limits(mode, dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    pairs = [(a, b) for a in (low, low + 1, -7, 0, 7, high) for b in (low, -3, -2, 1, 3, high)]
    x, y = (tf.placeholder(dtype, [None]) for _ in range(2))
    with session_in(mode) as session:
        for repeats in (1, 3000):
            fed = np.array(pairs * repeats, dtype).T
            found = session.run([x // y, x % y], dict(zip([x, y], fed)))
            assert np.transpose(found).tolist() == [list(divmod(*p)) for p in pairs] * repeats
        assert session.run(x // y, {x: [low], y: [-1]}) == low


@pytest.mark.parametrize("kind", ["ones", "variable", "masked", "fed", "signs"])
def test_a_filter_made_by_hand_gives_exact_zeros(kind):
    marks, shape = np.zeros([8, 32, 32, 32], np.float32), [3, 3, 32, 32]
    marks[:, 9, 10] = 1
    learned, mask = tf.Variable(tf.random_uniform(shape, seed=1)), np.ones(shape, np.float32)
    mask[2] = 0
    x, fed = tf.placeholder(tf.float32, marks.shape), tf.placeholder(tf.float32, shape)
    filters = {"ones": tf.ones(shape), "variable": tf.Variable(mask), "masked": learned * mask}
    w = (filters | {"fed": fed, "signs": tf.sign(learned - 0.5) + 2})[kind]
    both = tf.nn.conv2d(x, w, [1] * 4, "SAME"), tf.nn.conv2d_transpose(x, w, marks.shape, [1] * 4)
    assert check_compiled([tf.equal(each, 0) for each in both], [{x: marks, fed: mask}])


@pytest.mark.parametrize("in_loop", [False, True])
@pytest.mark.parametrize("error", [NameError, ValueError, Unsupported])
def test_only_a_declared_refusal_falls_back_in_silence(monkeypatch, capsys, error, in_loop):
    def broken(*operands):
        raise error("oops")

    monkeypatch.setitem(RULES, "Max", broken)
    monkeypatch.setattr(messages, "_said", set())
    x = tf.placeholder(tf.float32, [3])
    grow = lambda y: y + tf.reduce_max(y)  # noqa: E731
    y = tf.while_loop(lambda y: y[0] < 9, grow, [x]) if in_loop else grow(grow(x))
    with session_in("always") as session:
        assert [session.run(y, {x: [1, 2, 3]}).tolist() for _ in range(3)] == [[10, 11, 12]] * 3
    assert capsys.readouterr().err.count("the compiler failed") == (error is not Unsupported)
    explanations.faults.clear()


@pytest.mark.parametrize("turns", [2000, 10**9])
def test_a_timeout_stops_a_long_compiled_loop(turns):
    x = tf.placeholder(tf.float32, [None, None])
    _, y = tf.while_loop(lambda i, _: i < turns, lambda i, y: (i + 1, tf.tanh(y @ x)), [0, x])
    options = tf.RunOptions(timeout_in_ms=1000)
    with session_in("always") as session, pytest.raises(tf.errors.DeadlineExceededError):
        session.run(y, {x: np.eye(900)}, options)


def test_ctrl_c_at_any_point_leaves_no_variable_locked():
    variables = [tf.Variable(1.0) for _ in range(3)]
    step = [each.assign_add(1.0).op for each in variables]
    with session_in("always") as session:
        session.run(tf.global_variables_initializer())
        session.run(step)
        for moment in range(1, 12):
            events = iter(range(moment - 1, -99, -1))

            def interrupt(frame, event, arg, events=events):
                # Python runs signal handlers as a function starts, and as a built-in returns.
                is_ours = frame.f_code.co_filename == compiled_step.__file__
                if is_ours and event in ("call", "c_return") and next(events) == 0:
                    raise KeyboardInterrupt

            sys.setprofile(interrupt)
            try:
                session.run(step)
            except KeyboardInterrupt:
                pass
            finally:
                sys.setprofile(None)
            other = threading.Thread(target=session.run, args=(step,), daemon=True)
            other.start()
            other.join(20)
            assert not other.is_alive()


@pytest.mark.parametrize("mode", ["never", "always"])
def test_a_variable_is_centred_for_several_uses_before_it_is_overwritten(mode):
    start = np.random.RandomState(0).randn(64, 1024).astype("f") + 3
    v, total = tf.Variable(start), tf.Variable(start)
    centred = v - tf.reduce_mean(v, 1, keepdims=True)
    spread = tf.sqrt(tf.reduce_mean(centred * centred, 1, keepdims=True))
    step = tf.group(tf.assign(v, centred / spread + 5), tf.assign_add(total, centred))
    wanted = start - start.mean(1, keepdims=True)
    with session_in(mode) as session:
        session.run(tf.global_variables_initializer())
        assert session.run([step, tf.reduce_max(centred)])[1] == pytest.approx(wanted.max(), 1e-5)
        np.testing.assert_allclose(session.run(v), wanted / wanted.std(1)[:, None] + 5, atol=1e-4)
        np.testing.assert_allclose(session.run(total), start + wanted, atol=1e-4)
