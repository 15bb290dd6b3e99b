import numpy as np
import pytest

import evergraph.v1 as tf


def test_effects_happen_in_order_though_nothing_depends_on_them(session):
    count = tf.Variable(1.0)

    @tf.function
    def step(x):
        before = count * x
        count.assign_add(2.0)
        tf.cond(before > 0, lambda: count.assign(count * 10), lambda: tf.identity(count))
        return {"before": before, "after": count, "plain": 7}

    result = step(np.array(2, "float32"))
    session.run(count.initializer)
    assert session.run(result) == {"before": 2, "after": 30, "plain": 7}


def test_a_function_that_returns_nothing_gives_an_op(session):
    class Counter(tf.Module):
        count = None

        @tf.function(input_signature=[tf.TensorSpec([], tf.float32)])
        def add(self, amount):
            if self.count is None:
                self.count = tf.Variable(0.0)
            self.count.assign_add(amount)

    counter = Counter()
    add = counter.add(amount=2)
    session.run(counter.count.initializer)
    session.run(add), session.run(add)
    assert session.run(counter.count) == 4
    with pytest.raises(ValueError, match="incompatible with input_signature"):
        counter.add([1.0])


def test_gradients_pass_through(session):
    x = tf.constant(3.0)
    assert session.run(tf.gradients(tf.function(lambda y: y * y)(x), x)) == [6]


class DenseBlock(tf.Module):
    def __init__(self, inner=None):
        super().__init__()
        self.parts = {"inner": [inner]}
        with self.name_scope:
            self.w = tf.Variable(1.0, name="w")
            self.again = self.w
            self.frozen = tf.Variable(2.0, False, name="frozen")

    @tf.Module.with_name_scope
    def __call__(self):
        return tf.identity(self.w)


def test_a_module_finds_its_variables_and_is_saved(session, tmp_path):
    outer = DenseBlock(DenseBlock())
    names = [each.op.name for each in outer.trainable_variables]
    assert names == ["dense_block_1/w", "dense_block/w"]
    assert len(outer.variables) == 4 and outer.submodules == (outer.parts["inner"][0],)
    assert outer().op.name == "dense_block_1/Identity"
    outer.unsaved = tf.contrib.checkpoint.NoDependency(tf.Variable(0))
    session.run(tf.global_variables_initializer())
    path = tf.train.Checkpoint(m=outer).write(tmp_path / "c", session)
    keys = [name.partition("/.")[0] for name, _ in tf.train.list_variables(path)]
    assert keys[1:] == ["m/frozen", "m/parts/inner/0/frozen", "m/parts/inner/0/w", "m/w"]


def test_objects_of_a_library_are_fetched_and_fed(session):
    from evergraph.v1.python.client.session import register_session_run_conversion_functions

    class Box:
        value = tf.placeholder_with_default(3, [])

    register_session_run_conversion_functions(
        Box, lambda box: ([box.value], sum), lambda box, value: [(box.value, value + 1)]
    )
    box = Box()
    assert session.run([box]) == [3] and session.run(box, {box: 4}) == 5


def test_composites_are_expanded():
    structure = {"a": tf.SparseTensor([[0]], [1.0], [2]), "b": tf.constant(1)}
    assert len(tf.nest.flatten(structure, expand_composites=True)) == 4
    mapped = tf.nest.map_structure(tf.identity, structure, expand_composites=True)
    assert mapped["a"].values.op.inputs[0] is structure["a"].values


def test_optimizers_derive_directly_from_the_base():
    names = [n for n in dir(tf.train) if n.endswith("Optimizer") and n != "Optimizer"]
    assert {getattr(tf.train, name).__base__ for name in names} == {tf.train.Optimizer}


def test_a_summary_in_a_datasets_function_is_not_collected():
    tf.data.Dataset.range(2).map(lambda x: (tf.summary.scalar("inner", x), x)[1])
    assert tf.summary.merge_all() is None


def test_the_functions_of_a_critical_section_lose_no_update(session):
    section, total = tf.CriticalSection(), tf.Variable(1, use_resource=True)
    calls = [section.execute(lambda: total.assign(total * 2)) for _ in range(5)]
    session.run(total.initializer)
    assert sorted(session.run(calls)) == [2, 4, 8, 16, 32]
    assert session.run(calls[-1]) == 64


def test_a_seeded_fractional_pool_keeps_its_regions(session):
    images = tf.reshape(tf.range(400.0), [1, 20, 20, 1])
    pooled = tf.compat.v2.nn.fractional_max_pool(images, 1.6, seed=4)[0]
    assert len({session.run(pooled).tobytes() for _ in range(4)}) == 1
