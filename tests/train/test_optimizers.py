import pytest
from checks import assert_close, run

import evergraph.v1 as tf
from evergraph.base import releases
from evergraph.v1.python.training import training_ops

train, opt = tf.train, tf.contrib.opt

# What TensorFlow 1.15 leaves in the variable, with dense gradients and with sparse ones.
RECORDED = [
    (lambda step: train.GradientDescentOptimizer(0.1), [0.867, -1.356], [0.867, -1.356]),
    (lambda step: train.MomentumOptimizer(0.1, 0.9), [0.6906, -0.6108], [0.804, -0.942]),
    (
        lambda step: train.MomentumOptimizer(0.1, 0.9, use_nesterov=True),
        [0.60561, -0.21791],
        [0.70257, -0.48246],
    ),
    (lambda step: train.AdagradOptimizer(0.5), [0.39277, -1.3192], [0.39277, -1.3192]),
    (lambda step: train.AdamOptimizer(0.1, 0.5, 0.9, 0.1), [0.81903, -1.7988], [0.81903, -1.7988]),
    (lambda step: train.AdadeltaOptimizer(1.0, 0.9, 0.01), [0.5028, -1.4968], [0.5028, -1.5]),
    (
        lambda step: train.RMSPropOptimizer(0.1, 0.8, 0.5, 0.1),
        [0.77765, -1.5463],
        [0.82841, -1.6017],
    ),
    (
        lambda step: train.RMSPropOptimizer(0.1, 0.8, 0.5, 0.1, centered=True),
        [0.77324, -1.5],
        [0.82523, -1.5581],
    ),
    (
        lambda step: train.FtrlOptimizer(0.5, -0.3, 0.2, 0.1, 0.3),
        [0.029442, -0.36563],
        [0.029442, -0.36563],
    ),
    (
        lambda step: train.FtrlOptimizer(0.5, l2_shrinkage_regularization_strength=0.2),
        [0.11169, -1.0148],
        [0.14458, -1.063],
    ),
    (
        lambda step: train.ProximalGradientDescentOptimizer(0.1, 0.2, 0.3),
        [0.73951, -1.1864],
        [0.78169, -1.2409],
    ),
    (
        lambda step: train.ProximalAdagradOptimizer(0.1, 0.2, 0.3, 0.4),
        [0.6679, -1.793],
        [0.72517, -1.815],
    ),
    (
        lambda step: train.AdagradDAOptimizer(0.5, step, 0.2, 0.1, 0.3),
        [-0.0, 0.40924],
        [-0.0, 0.40676],
    ),
    (lambda step: opt.LazyAdamOptimizer(0.1), [0.72393, -1.7591], [0.80069, -1.8205]),
    (lambda step: opt.NadamOptimizer(0.1), [0.60982, -1.6577], [0.67798, -1.717]),
    (lambda step: opt.AdaMaxOptimizer(0.1), [0.74895, -1.8053], [0.80743, -1.8491]),
    (lambda step: opt.LazyAdamGSOptimizer(step, 0.1), [0.72393, -1.7591], [0.80069, -1.8205]),
    (lambda step: opt.AddSignOptimizer(0.1, 0.7), [0.78223, -0.95994], [0.78223, -0.95994]),
    (lambda step: opt.PowerSignOptimizer(0.01), [0.96246, -1.8158], [0.96246, -1.8158]),
    (lambda step: opt.LARSOptimizer(0.5, 0.9, 0.01, 0.1), [0.75453, -1.596], [0.16, 2.37]),
    (
        lambda step: opt.MultitaskOptimizerWrapper(train.MomentumOptimizer(0.1, 0.9)),
        [0.6906, -0.6108],
        [0.804, -0.942],
    ),
]


@pytest.mark.parametrize(("make", "dense", "sparse"), RECORDED)
def test_three_steps_match_tensorflow(make, dense, sparse):
    step, ids = train.create_global_step(), tf.placeholder(tf.int32, [None])
    for expected, is_sparse in ((dense, False), (sparse, True)):
        w = tf.Variable([1.0, -2.0])
        loss = tf.nn.l2_loss(tf.gather(w if is_sparse else w * 1, ids) - 0.3)
        update = make(step).minimize(loss, step, [w])
        with tf.Session() as session:
            session.run(tf.global_variables_initializer())
            for batch in [0, 1, 1], [0], [1]:
                session.run(update, {ids: batch})
            assert_close(session.run(w), expected, rtol=2e-4)
            assert session.run(step) == 3


def after(update, fetches):
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        session.run(update)
        return session.run(fetches)


def test_slots_are_named_after_the_scope_and_live_beside_their_variable():
    with tf.variable_scope("net"):
        with tf.device("/job:ps/task:1"):
            w = tf.get_variable("w", [2])
        adam = train.AdamOptimizer()
        adam.minimize(tf.reduce_sum(w))
    names = ["net/beta1_power", "net/beta2_power", "net/net/w/Adam", "net/net/w/Adam_1"]
    assert [v.op.name for v in adam.variables()] == names
    assert {v.device for v in adam.variables()} == {"/job:ps/task:1"}


def test_slots_of_a_partitioned_variable_are_saved_as_one():
    whole = tf.get_variable("w", [5], partitioner=tf.fixed_size_partitioner(2))
    adagrad = train.AdagradOptimizer(1.0)
    adagrad.minimize(tf.reduce_sum(whole))
    info = adagrad.get_slot(list(whole)[1], "accumulator")._save_slice_info
    assert (info.full_name, info.spec) == ("w/Adagrad", "5 3,2")


def test_a_constraint_follows_the_update():
    w = tf.Variable(1.0, constraint=lambda x: tf.maximum(x, 0.5))
    assert after(train.GradientDescentOptimizer(1.0).minimize(w * 3), w) == 0.5


def test_a_subclass_with_its_own_slots_and_a_raw_sparse_op():
    class Twice(train.Optimizer):
        def _create_slots(self, var_list):
            for var in var_list:
                self._zeros_slot(var, "m", self._name)

        def _apply_sparse(self, grad, var):
            values, rows = (tf.tile(each, [2]) for each in (grad.values, grad.indices))
            slot = self.get_slot(var, "m")
            return training_ops.sparse_apply_momentum(var, slot, 1.0, values, rows, 0.5)

    w = tf.Variable([0.0, 0.0])
    update = Twice(False, "Twice").minimize(tf.reduce_sum(tf.gather(w, [1, 1])))
    assert after(update, w).tolist() == [0, -5]


def test_mistakes_are_named():
    w, descent = tf.Variable(1.0), train.GradientDescentOptimizer(0.1)
    with pytest.raises(ValueError, match="No gradients provided for any variable"):
        descent.minimize(tf.constant(1.0))
    with pytest.raises(ValueError, match="No variables to optimize"):
        descent.minimize(w * w, var_list=[])
    wrong = tf.placeholder(tf.float32)
    with pytest.raises(tf.errors.InvalidArgumentError, match="do not have the same shape"):
        run(descent.apply_gradients([(wrong, w)]), {wrong: [1, 2]})


@pytest.mark.parametrize("is_sparse", [False, True])
def test_weight_decay_comes_between_the_gradient_and_the_step(is_sparse):
    w, spared = tf.Variable([2.0]), tf.Variable(2.0)
    loss = tf.nn.l2_loss(tf.gather(w, [0]) if is_sparse else w) + tf.nn.l2_loss(spared)
    decayed = opt.extend_with_decoupled_weight_decay(train.GradientDescentOptimizer)
    update = decayed(0.25, learning_rate=0.5).minimize(loss, decay_var_list=[w])
    assert after(update, [w[0], spared]) == [0.5, 1]


def test_variable_clipping():
    w = tf.Variable([[4.0, 5.0]])
    clipping = opt.VariableClippingOptimizer(train.GradientDescentOptimizer(1.0), {w: [1]}, 1.0)
    assert_close(after(clipping.minimize(tf.reduce_sum(w)), w), [[0.6, 0.8]])


def test_the_swapping_saver_stores_averages_under_the_variables_names(tmp_path):
    w = tf.Variable(1.0, name="w")
    averaging = opt.MovingAverageOptimizer(train.GradientDescentOptimizer(1.0), 0.5)
    update = averaging.minimize(w * w)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        session.run(update)
        path = averaging.swapping_saver().save(session, str(tmp_path / "m"), write_meta_graph=False)
    assert train.load_variable(path, "w") == 0
    assert train.load_variable(path, "w/ExponentialMovingAverage") == -1


def test_scipy_honours_bounds_and_constraints():
    w = tf.Variable([7.0, 7.0])
    loss = tf.reduce_sum((w - 2) ** 2)
    with tf.Session() as session:
        session.run(w.initializer)
        opt.ScipyOptimizerInterface(loss, var_to_bounds={w: ([3, 0], 9)}).minimize()
        assert_close(w.eval(), [3, 2], atol=1e-3)
        opt.ScipyOptimizerInterface(loss, [w], [w[0] - 1], [w[1] - 4], method="SLSQP").minimize()
        assert_close(w.eval(), [1, 4], atol=1e-3)


@pytest.mark.parametrize(
    ("make", "in_turn", "summed"),
    [
        (lambda: tf.train.AdagradOptimizer(0.5), 0.0199, 0.2771),
        (lambda: tf.train.AdamOptimizer(0.5), -0.2539, 0.0339),
        (lambda: tf.train.MomentumOptimizer(0.5, 0.5), 4.375, 2.5),
        (lambda: tf.train.RMSPropOptimizer(0.5), 0.5627, 0.161),
    ],
)
def test_only_0_12_applies_repeated_rows_in_turn(make, in_turn, summed):
    for release, expected in [((0, 12), in_turn), ((1, 0), summed)]:
        releases.infer(release)
        table = tf.Variable([1.0, 2.0, 3.0])
        step = make().minimize(tf.reduce_sum(tf.gather(table, [0, 0, 1]) ** 2 * [1.0, 2.0, 3.0]))
        with tf.Session() as session:
            session.run(tf.global_variables_initializer())
            session.run(step)
            session.run(step)
            assert session.run(table)[0] == pytest.approx(expected, abs=1e-4)


def test_the_variables_may_be_a_dicts_values():
    variables = {"a": tf.Variable(1.0), "b": tf.Variable(2.0)}
    pairs = tf.train.AdamOptimizer().compute_gradients(sum(variables.values()), variables.values())
    assert [variable for _, variable in pairs] == list(variables.values())
