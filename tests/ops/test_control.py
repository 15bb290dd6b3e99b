import collections

import numpy as np
import pytest
from checks import assert_close, run

import evergraph.v1 as tf
from evergraph.ops.control.list_value import TensorList


def test_cond_keeps_structures_and_runs_one_branch():
    flag, calls = tf.placeholder(tf.bool), tf.Variable(0)

    def branch(n):
        sparse = tf.SparseTensor([[n]], [n], [3])
        return lambda: {"n": n, "op": calls.assign_add(n).op, "sparse": sparse, "none": None}

    result = tf.cond(flag, fn1=branch(1), fn2=branch(2))
    assert result.pop("none") is None
    values, count = run([result, calls], {flag: False})
    assert (values["n"], values["op"], values["sparse"].values[0], count) == (2, False, 2, 2)


def test_cond_unpacks_a_lone_result_unless_strict():
    flag = tf.constant(True)
    assert isinstance(tf.cond(flag, lambda: [1], lambda: [2]), tf.Tensor)
    assert isinstance(tf.cond(flag, lambda: [1], lambda: [2], strict=True), list)


@pytest.mark.parametrize(
    ("error", "phrase", "arguments"),
    [
        (TypeError, "Python bool", lambda: (True, lambda: 1, lambda: 2)),
        (TypeError, "callable", lambda: (tf.constant(True), 1, 2)),
        (ValueError, "same type", lambda: (tf.constant(True), lambda: 1, lambda: 2.0)),
        (ValueError, "structure", lambda: (tf.constant(True), lambda: (1, 2), lambda: 2)),
        (ValueError, "rank 0", lambda: (tf.constant([True, True]), lambda: 1, lambda: 2)),
    ],
)
def test_cond_refuses(error, phrase, arguments):
    with pytest.raises(error, match=phrase):
        tf.cond(*arguments())


def test_case_takes_the_first_true_pair_of_many():
    n = tf.placeholder(tf.int32, [])
    chosen = tf.case([(n <= i, lambda i=i: tf.constant(i)) for i in range(20)], lambda: -1)
    assert [run(chosen, {n: i}) for i in (-5, 9, 10, 19, 20)] == [0, 9, 10, 19, -1]
    with pytest.raises(tf.errors.InvalidArgumentError):
        run(tf.case([(n > 0, lambda: 1), (n > 1, lambda: 2)], lambda: 0, exclusive=True), {n: 2})


def test_switch_case_falls_to_the_last_branch():
    n = tf.placeholder(tf.int32, [])
    chosen = tf.switch_case(n, {1: lambda: 10, 0: lambda: 5, 2: lambda: 20})
    assert [run(chosen, {n: i}) for i in (-1, 0, 1, 7)] == [20, 5, 10, 20]


def test_while_loop_structures_and_limit():
    Pair = collections.namedtuple("Pair", "a b")
    _, pair = tf.while_loop(
        lambda i, p: True,
        lambda i, p: (i, Pair(p.b, p.a + p.b)),
        (0, Pair(0, 1)),
        maximum_iterations=6,
    )
    assert run(pair) == Pair(8, 13)
    assert run(
        tf.while_loop(lambda i: i < 3, lambda i: i + 2, [0], return_same_structure=True)
    ) == [4]


def test_while_loop_refuses_changes_of_shape_or_type():
    with pytest.raises(ValueError, match="shape_invariants"):
        tf.while_loop(lambda x: True, lambda x: tf.concat([x, x], 0), [tf.ones(1)])
    with pytest.raises(ValueError, match="type"):
        tf.while_loop(lambda x: True, lambda x: tf.cast(x, tf.int32), [1.0])


def test_tensor_array_of_strings_with_gaps():
    array = tf.TensorArray(tf.string, 3).write(2, "c").unstack(["a"])
    assert run(array.stack()).tolist() == [b"a", b"", b"c"]


@pytest.mark.parametrize(
    ("phrase", "use"),
    [
        ("already been written", lambda a: a.write(0, 1.0).write(0, 2.0).stack()),
        ("not resizeable", lambda a: a.write(2, 1.0).stack()),
        ("array size is: 2", lambda a: a.write(0, 1.0).read(-1)),
        ("trying to write dtype int32", lambda a: a.write(0, tf.constant(1)).stack()),
        ("not yet been written", lambda a: a.read(0)),
        ("inconsistent shapes", lambda a: a.write(0, 1.0).write(1, [1.0]).stack()),
    ],
)
def test_tensor_array_errors(phrase, use):
    with pytest.raises(tf.errors.InvalidArgumentError, match=phrase):
        run(use(tf.TensorArray(tf.float32, 2, infer_shape=False)))


def test_loops_over_rows():
    assert run(tf.foldl(tf.add, [1, 2, 3])) == 6
    rows = np.arange(6).reshape(3, 2)
    assert_close(run(tf.scan(tf.add, rows)), rows.cumsum(0))
    assert_close(run(tf.foldr(lambda a, row: 10 * a + row, rows)), [420, 531])
    assert_close(run(tf.map_fn(lambda row: row + 1, rows[:0])), rows[:0])
    assert run(tf.map_fn(lambda d: d["a"][0], {"a": rows}, tf.int64)).tolist() == [0, 2, 4]


def test_every_version_of_a_list_stays_as_it_was():
    rng = np.random.RandomState(0)
    versions = [(TensorList(), [])]
    for step in range(600):
        items, model = versions[-1 if rng.rand() < 0.9 else rng.randint(len(versions))]
        index = rng.randint(6)
        if rng.rand() < 0.2:
            versions.append((items.resized(index), (model + [None] * 6)[:index]))
        else:
            model = model + [None] * (index + 1 - len(model))
            versions.append(
                (items.with_item(index, step), [*model[:index], step, *model[index + 1 :]])
            )
    assert all(list(items) == model for items, model in versions)


def test_branches_and_loops_carry_ragged_tensors():
    rows = tf.ragged.constant([[1], [], [2, 3]])
    chosen = tf.cond(tf.constant(False), lambda: rows, lambda: rows + 10)
    _, grown = tf.while_loop(
        lambda i, _: i < 2, lambda i, x: (i + 1, tf.concat([x, rows], 1)), [0, chosen]
    )
    assert run(grown).to_list() == [[11, 1, 1], [], [12, 13, 2, 3, 2, 3]]


def test_list_functions_find_the_element_shape_that_the_list_was_made_with():
    from evergraph.v1.python.ops import list_ops

    x = tf.constant([1.0, 2.0])
    items = list_ops.tensor_list_reserve([2], 2, tf.float32)
    items = list_ops.tensor_list_set_item(items, 2, x, resize_if_index_out_of_bounds=True)
    stacked = list_ops.tensor_list_stack(items, tf.float32)
    assert stacked.shape.as_list() == [None, 2]
    assert_close(run(stacked), [[0, 0], [0, 0], [1, 2]])
    assert_close(run(tf.gradients(stacked**2, x)[0]), [2, 4])
