import pytest
from checks import run

import evergraph.v1 as tf
from evergraph.base import releases


def names():
    return [v.op.name for v in tf.global_variables()]


def layer():
    with tf.variable_scope(None, "fc"):
        return tf.get_variable("w", [])


def test_reuse_is_inherited_by_name_but_not_by_object():
    with tf.variable_scope("a") as a:
        w = tf.get_variable("w", [])
    with tf.variable_scope("", reuse=True):
        with tf.variable_scope("a", reuse=False):
            assert tf.get_variable("w") is w
        with tf.variable_scope(a):
            assert tf.get_variable("new", []).name == "a/new:0"
    assert [site[-1].source for site in w.reuse_sites] == ['assert tf.get_variable("w") is w']


def test_default_names_restart_when_a_scope_is_entered_again():
    with tf.variable_scope("net"):
        first = [layer(), layer()]
    with tf.variable_scope("net", reuse=tf.AUTO_REUSE):
        assert [layer(), layer(), layer()][:2] == first
    assert names() == ["net/fc/w", "net/fc_1/w", "net/fc_2/w"]


def test_defaults_are_inherited_and_a_shared_variable_is_regularized_once():
    with tf.variable_scope("a", None, None, tf.constant_initializer(3), tf.nn.l2_loss):
        for _ in range(2):
            with tf.variable_scope("b", dtype=tf.float64, reuse=tf.AUTO_REUSE):
                w = tf.get_variable("w", [2])
    assert w.dtype.base_dtype == tf.float64
    assert run(tf.get_collection(tf.GraphKeys.REGULARIZATION_LOSSES)) == [9]


def test_custom_getters_nest_and_get_only_the_keywords_they_name():
    def halved(getter, name, shape, initializer):
        return getter(name, shape, initializer=initializer) / 2

    def bumped(getter, name, shape, initializer, **others):
        return getter(name, shape, initializer) + 1

    with tf.variable_scope("a", custom_getter=halved, initializer=tf.constant_initializer(8)):
        assert run(tf.get_variable("w", [])) == 4
        with tf.variable_scope("b", custom_getter=bumped):
            assert run(tf.get_variable("w", [])) == 5


def test_partitioned_variables_read_write_and_share_as_a_whole():
    thirds = tf.fixed_size_partitioner(3)
    whole = tf.get_variable("t", initializer=[1.0, 2, 3, 4], partitioner=thirds)
    assert [part.tolist() for part in run(list(whole))] == [[1, 2], [3], [4]]
    assert [part.tolist() for part in run(whole.assign_add(tf.ones([4])))] == [[2, 3], [4], [5]]
    with tf.variable_scope("", reuse=True):
        assert tf.get_variable("t") is whole
        with pytest.raises(ValueError, match="specified partitions"):
            tf.get_variable("t", partitioner=tf.fixed_size_partitioner(2))


def test_partitioners_by_size():
    shape = tf.TensorShape([17, 5])
    assert tf.variable_axis_size_partitioner(100)(shape, tf.float32) == [4, 1]
    assert tf.min_max_variable_partitioner(100, 1, 8)(shape, tf.float32) == [1, 5]


def test_templates_share_after_the_first_call():
    template = tf.make_template("t", layer)
    with tf.variable_scope("first"):
        w = template()
    assert template() is w and template.trainable_variables == [w]
    careless = tf.make_template("careless", lambda: tf.Variable(1.0))
    careless()
    with pytest.raises(ValueError, match="Use tf.get_variable"):
        careless()


def test_already_exists_shows_the_first_definition():
    tf.get_variable("w", [1])
    with pytest.raises(ValueError, match=r'(?s)w already exists.*get_variable\("w", \[1\]\)'):
        tf.get_variable("w", [2])


def test_a_notebook_cell_run_twice_is_told_to_reset_the_graph():
    cell = compile('tf.get_variable("w", [])', "/tmp/ipykernel_7/1234.py", "exec")
    exec(cell)
    with pytest.raises(ValueError, match=r"tf.reset_default_graph\(\)"):
        exec(cell)


def test_does_not_exist_shows_the_reuse_line_and_near_names():
    tf.get_variable("weights", [])
    tf.Variable(1.0, name="plain")
    tf.get_variable_scope().reuse_variables()
    with pytest.raises(ValueError, match=r"(?s)reuse_variables\(\).*Did you mean weights\?"):
        tf.get_variable("weight")
    with pytest.raises(ValueError, match="tf.Variable made it"):
        tf.get_variable("plain")
    with pytest.raises(ValueError, match=r"specified shape \(2,\) and found shape \(\)"):
        tf.get_variable("weights", [2])


@pytest.mark.parametrize("release", [None, "0.12", "1.0", "1.15"])
def test_slots_under_leaked_reuse(release):
    releases.pin(release)
    w = tf.get_variable("w", [])
    tf.get_variable_scope().reuse_variables()
    if release in ("1.0", "1.15"):
        with pytest.raises(ValueError, match=r"(?s)w/Adam/ does not exist.*reuse_variables\(\)"):
            tf.train.AdamOptimizer().minimize(w * w)
    else:
        tf.train.AdamOptimizer().minimize(w * w)
        tf.train.ExponentialMovingAverage(0.9).apply([w])
        assert names()[3:] == ["w/Adam", "w/Adam_1", "w/ExponentialMovingAverage"]


@pytest.mark.parametrize(
    ("release", "works"), [(None, ["old", "new"]), ("1.0", ["new"]), ("1.15", ["old"])]
)
def test_reuse_false_on_a_reusing_scope(release, works):
    releases.pin(release)
    tf.get_variable("old", [])
    tf.get_variable_scope().reuse_variables()
    with tf.variable_scope(tf.get_variable_scope(), reuse=False):
        for name in ["old", "new"]:
            if name in works:
                assert tf.get_variable(name, []).op.name == name
            else:
                with pytest.raises(ValueError):
                    tf.get_variable(name, [])


def test_zeros_initializer_in_each_release():
    forms = tf.zeros_initializer, tf.zeros_initializer()
    made = [tf.get_variable(f"v{i}", [1], tf.int64, form) for i, form in enumerate(forms)]
    made.append(tf.get_variable("old", initializer=tf.zeros_initializer([1])))
    assert [each.tolist() for each in run(made)] == [[0]] * 3
    releases.pin("1.0")
    with pytest.raises(TypeError, match=r"(?s)'dtype'.*\"broken\".*zeros_initializer\(\)"):
        tf.get_variable("broken", [], initializer=tf.zeros_initializer)
    releases.pin("0.12")
    with pytest.raises(TypeError, match="not called"):
        tf.zeros_initializer()


def test_a_name_scope_takes_values_in_second_place_as_early_releases_did():
    with tf.name_scope("loss", [tf.constant(1)]) as scope:
        assert scope == "loss/"
    releases.pin("1.15")
    with pytest.raises(TypeError, match="default_name"):
        tf.name_scope("loss", [tf.constant(1)])
