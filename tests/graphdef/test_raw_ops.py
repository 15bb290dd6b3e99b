import inspect

import numpy as np
import pytest
from checks import assert_close, run

import evergraph.v1 as tf
from evergraph.v1.python.ops import gen_array_ops, gen_math_ops, gen_nn_ops, resource_variable_ops


@pytest.mark.parametrize(
    "op_type, arguments",
    [
        ("Conv2D", "input filter strides padding use_cudnn_on_gpu explicit_paddings data_format"),
        ("Split", "axis value num_split name"),
        ("Sum", "input axis keep_dims name"),
        ("Select", "condition x y name"),
        ("TanhGrad", "y dy name"),
        ("Multinomial", "logits num_samples seed seed2 output_dtype name"),
        ("ExtractImagePatches", "images ksizes strides rates padding name"),
        ("ResourceApplyMomentum", "var accum lr grad momentum use_locking use_nesterov name"),
    ],
)
def test_arguments_are_tensorflows(op_type, arguments):
    found = inspect.signature(getattr(tf.raw_ops, op_type)).parameters
    assert " ".join(found).startswith(arguments)


def test_every_function_has_a_signature():
    assert all(
        "name" in inspect.signature(getattr(tf.raw_ops, x)).parameters
        for x in dir(tf.raw_ops)
        if x[0].isupper()
    )


def test_values_and_named_outputs():
    x = np.array([[1.0, 5.0], [4.0, 2.0]], np.float32)
    assert_close(run(tf.raw_ops.Sum(input=x, axis=1)), [6, 6])
    assert_close(run(gen_math_ops._sum(x, 0)), [5, 7])
    assert_close(run(gen_array_ops.split(1, x, 2)), [[[1], [4]], [[5], [2]]])
    assert_close(run(gen_nn_ops.top_kv2(x, 1).indices), [[1], [0]])
    assert_close(run(gen_nn_ops.data_format_vec_permute([1, 2, 3, 4])), [1, 4, 2, 3])


def test_resource_variables(session):
    handle = resource_variable_ops.var_handle_op(tf.float32, [2])
    session.run(resource_variable_ops.assign_variable_op(handle, [1, 2]))
    session.run(resource_variable_ops.assign_add_variable_op(handle, [10, 20]))
    assert_close(session.run(resource_variable_ops.read_variable_op(handle, tf.float32)), [11, 22])


def test_a_wrong_call_shows_the_signature():
    with pytest.raises(TypeError, match=r"Relu\(features, name=None\): missing"):
        tf.raw_ops.Relu()
    assert not hasattr(tf.raw_ops, "NoSuchOp") and "sum" not in dir(gen_math_ops)
