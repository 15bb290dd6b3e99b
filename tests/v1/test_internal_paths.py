"""Every row of the table of internal paths gives what it says."""

import importlib

import pytest

import evergraph.v1 as tf
from evergraph.namespaces import sources
from evergraph.namespaces.internal_paths import TABLE
from evergraph.namespaces.modules import find_module


def test_every_row_is_a_module():
    for path in TABLE:
        importlib.import_module(f"evergraph.v1.{path}")


def test_every_source_gives_the_names_that_it_lists(monkeypatch):
    lacking = {}
    for source in sorted({each for row in TABLE.values() for each in row} - {"-"}):
        monkeypatch.setitem(TABLE, "probe", (source,))
        offers = list(sources.offers("probe", find_module))
        listed = {name.partition("=")[0] for name in source.partition(":")[2].split(",") if name}
        missing = listed - {name for _, names in offers for name in names or ()}
        if missing or not offers:
            lacking[source.partition(":")[0]] = missing
    assert not lacking


@pytest.mark.parametrize("submodule_first", [False, True])
def test_a_listed_name_hides_the_submodule(submodule_first):
    package = "evergraph.v1.contrib.framework.python.ops"
    if submodule_first:
        assert importlib.import_module(f"{package}.arg_scope").add_arg_scope
    assert importlib.import_module(package).arg_scope is tf.contrib.framework.arg_scope


def test_the_second_while_loop_unwraps_only_a_single_tensor():
    loop = find_module("python.ops.while_v2").while_loop

    def result(values):
        return loop(lambda x: False, lambda x: (x,), (values,), return_same_structure=False)

    assert len(result([1, 2])[0]) == 2 and result([1]).shape == ()


def test_a_biass_gradient_is_a_reshaped_sum_of_the_outputs():
    bias = tf.zeros([2])
    output = tf.placeholder(tf.float32, [None, 2]) + bias
    of_bias, of_output = tf.gradients(tf.tanh(output), [bias, output])
    assert of_bias.op.inputs[0].op.inputs[0] is of_output


def test_a_library_may_swap_a_gradient_in_the_registry(session):
    registry = find_module("python.framework.ops")._gradient_registry._registry
    x = tf.constant(3.0)
    original = registry["Square"]["type"]
    registry["Square"]["type"] = lambda op, grad: 10 * original(op, grad)
    try:
        swapped = tf.gradients(tf.square(x), x)
    finally:
        registry["Square"]["type"] = original
    assert session.run(swapped + tf.gradients(tf.square(x), x)) == [60, 6]
    assert "Square" in registry and "Unheard" not in registry


def test_gradient_functions_are_found_by_name(session):
    nn_grad = find_module("python.ops.nn_grad")
    op, ones = tf.nn.relu([-1.0, 2.0]).op, tf.ones([2])
    found = nn_grad._ReluGrad(op, ones), nn_grad.gen_nn_ops.relu_grad(ones, op.inputs[0])
    assert [each.tolist() for each in session.run(found)] == [[0, 1]] * 2
    assert not hasattr(nn_grad, "_UnheardGrad")
