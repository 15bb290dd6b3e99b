"""What PyTorch can do with the module of `to_torch`."""

import copy
import io
from pathlib import Path

import numpy as np
import pytest
import torch
from exports import floats, normal, randomised

import evergraph
import evergraph.v1 as tf


@pytest.fixture
def module(session):
    x = floats(None, 6, 6, 2)
    y = tf.layers.batch_normalization(tf.layers.conv2d(x, 3, 3, 2, "same", name="1st"))
    y = tf.layers.dense(tf.layers.flatten(y), 9, tf.tanh) * tf.constant(np.arange(9.0), tf.float32)
    return evergraph.to_torch([x], {"y": y, "rows": (tf.shape(x)[0],)}, randomised(session))


def test_it_can_be_saved_copied_exported_and_compiled(module):
    x, other = torch.tensor(normal(2, 6, 6, 2)), torch.tensor(normal(5, 6, 6, 2))
    torch.save(module, file := io.BytesIO())
    file.seek(0)
    open_batch = (({0: torch.export.Dim("batch")},),)
    for twin in (
        torch.load(file, weights_only=False),
        copy.deepcopy(module),
        torch.export.export(module, (x,), dynamic_shapes=open_batch).module(),
        torch.compile(module, backend="aot_eager", fullgraph=True),
    ):
        torch.testing.assert_close(twin(other), module(other))


def test_a_copy_has_weights_of_its_own(module):
    x, twin = torch.tensor(normal(2, 6, 6, 2)), copy.deepcopy(module)
    before = module(x)["y"]
    twin.dense_kernel.data.zero_()
    assert torch.equal(module(x)["y"], before) and not torch.equal(twin(x)["y"], before)


def test_the_state_dict_has_tensorflow_s_names_and_layouts(module):
    shapes = {key: list(x.shape) for key, x in module.state_dict().items()}
    assert shapes == {v.op.name.replace("/", "_"): v.shape.as_list() for v in tf.global_variables()}


def test_it_has_second_derivatives(session):
    x = tf.placeholder(tf.float64, [None, 2])
    module = evergraph.to_torch(x, tf.layers.dense(x, 2, tf.tanh), randomised(session))
    assert torch.autograd.gradgradcheck(module, torch.ones(3, 2).double().requires_grad_())


def test_the_extremes_of_nothing_are_tensorflow_s(session):
    x = floats(None, 2)
    module = evergraph.to_torch(x, [tf.reduce_max(x, 0), tf.reduce_min(tf.to_int32(x))], session)
    assert [each.tolist() for each in module(torch.ones(0, 2))] == [[-np.inf] * 2, 2**31 - 1]


def test_assertions_still_fail(session):
    x = floats(None)
    with tf.control_dependencies([tf.assert_positive(x)]):
        module = evergraph.to_torch(x, x * 2, session)
    assert module([1.0]).tolist() == [2]
    with pytest.raises(tf.errors.InvalidArgumentError, match="assertion failed"):
        module([-1.0])


def test_what_has_no_translation_runs_on_the_graph(session):
    x = floats(2, 2)

    @tf.custom_gradient
    def reversed_gradient(x):
        return tf.identity(x), lambda grad: -grad

    given = torch.eye(2, requires_grad=True)
    evergraph.to_torch(x, reversed_gradient(x), session)(given).sum().backward()
    assert given.grad.tolist() == [[-1, -1], [-1, -1]]
    assert evergraph.to_torch(x, tf.svd(x * 3, compute_uv=False), session)(given).tolist() == [3, 3]
    assert evergraph.to_torch(x, tf.as_string(tf.size(x)), session)(given) == b"4"


def test_a_state_dict_of_the_first_release_loads(session):
    x = floats(None, 4, 4, 2)
    y = tf.layers.batch_normalization(tf.layers.conv2d(x, 3, 3, name="1st/conv"))
    y = tf.layers.dense(tf.layers.flatten(y), 2, name="names") * tf.constant(
        [2.0, 3.0], name="forward"
    )
    module = evergraph.to_torch(x, y, randomised(session), train_constants=True)
    module.load_state_dict(torch.load(Path(__file__).parent / "files" / "first_state_dict.pt"))
    wanted = [[10.135588645935059, 29.333423614501953]]
    torch.testing.assert_close(module(torch.ones(1, 4, 4, 2)), torch.tensor(wanted))
