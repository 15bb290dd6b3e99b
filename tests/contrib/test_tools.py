"""Freezing, profiling and the small contrib modules. Figures are TensorFlow 1.15's."""

import numpy as np
import pytest
from checks import assert_close, run
from projects import Project

import evergraph.v1 as tf

IMAGES = np.random.RandomState(0).randn(2, 8, 8, 3).astype("f")
Options = tf.profiler.ProfileOptionBuilder


def model():
    y = tf.layers.conv2d(tf.placeholder(tf.float32, IMAGES.shape, "x"), 4, 3, name="a")
    y = tf.layers.max_pooling2d(tf.layers.separable_conv2d(y, 4, 3, name="s"), 2, 2)
    return tf.nn.softmax(tf.layers.dense(tf.layers.flatten(y), 5, name="b/c"), name="y")


@pytest.mark.parametrize("source", ["graph", "meta graph", "saver"])
def test_a_frozen_graph_gives_the_same_results(source, tmp_path, graph):
    tools = tf.python.tools
    y, saver = model(), tf.train.Saver()
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        expected, path = session.run(y, {"x:0": IMAGES}), saver.save(session, str(tmp_path / "m"))
    is_meta = source == "meta graph"
    text = "" if is_meta else tf.train.write_graph(graph, str(tmp_path), "g.pbtxt")
    (tmp_path / "saver").write_text(str(saver.as_saver_def()))
    tools.freeze_graph.freeze_graph(
        *(text, str(tmp_path / "saver") * (source == "saver"), is_meta, path, "y", None, None),
        *(str(tmp_path / "f.pb"), True, ""),
        input_meta_graph=f"{path}.meta" * is_meta,
    )
    frozen = tf.GraphDef.FromString((tmp_path / "f.pb").read_bytes())
    kind = tf.float32.as_datatype_enum
    lean = tools.optimize_for_inference_lib.optimize_for_inference(frozen, ["x"], ["y"], kind)
    assert not {"Identity", "VariableV2"} & {node.op for node in lean.node}
    assert_close(run(tf.import_graph_def(lean, {"x": IMAGES}, ["y:0"])[0]), expected)


def test_parameters_are_counted_by_scope(graph, capsys):
    model()
    report = tf.contrib.tfprof.model_analyzer.print_model_analysis(graph)
    assert report.total_parameters == 253 and "  a (--/112 params)" in capsys.readouterr().out
    assert [(c.name, c.total_parameters) for c in report.children] == [
        *(("a", 112), ("b", 85), ("s", 56))
    ]


def test_arithmetic_is_counted_by_type_of_op():
    model()
    options = Options(Options.float_operation()).with_empty_output()
    options.with_node_names(hide_name_regexes=[".*Initializer.*"])
    report = tf.profiler.profile(cmd="op", options=options.build())
    assert {each.name: each.float_ops for each in report.children} == {
        "Conv2D": 16576, "DepthwiseConv2dNative": 2304, "BiasAdd": 426, "MatMul": 320,
        "MaxPool": 128, "Softmax": 50,
    }  # fmt: skip
    with pytest.raises(NotImplementedError, match="--profile"):
        tf.profiler.profile(cmd="code")


def test_slim_names_a_summary_after_its_tensor():
    add, x = tf.contrib.slim.summaries, tf.constant([0.0, 1.0], name="x")
    written = [add.add_histogram_summary(x, prefix="p"), add.add_zero_fraction_summary(x)]
    values = [tf.Summary.FromString(each).value[0] for each in run(written)]
    assert [each.tag for each in values] == ["p/x", "x/Fraction_of_Zero_Values"]
    assert values[1].simple_value == 0.5


def test_each_tower_gets_the_sum():
    towers = []
    for index in range(2):
        with tf.device(f"/gpu:{index}"):
            towers.append(tf.constant(index + 2.0))
    sums = tf.contrib.nccl.all_sum(towers)
    assert [each.device for each in sums] == [each.device for each in towers]
    assert run(sums) == [5, 5]


def test_memory_in_use_is_within_the_limit():
    stats = tf.contrib.memory_stats
    used, most, limit = run([stats.BytesInUse(), stats.MaxBytesInUse(), stats.BytesLimit()])
    assert 0 <= used <= limit and 0 <= most <= limit and limit > 2**28


def test_internal_paths_import_in_any_order(tmp_path):
    program = """
        from tensorflow.contrib.layers.python.layers import utils
        from tensorflow.contrib.slim.python.slim.nets import resnet_v1
        print(resnet_v1.resnet_v1_50.__name__)
    """
    assert Project(tmp_path).run(program).stdout == "resnet_v1_50\n"


def test_a_gan_trains_each_network_in_its_turn(tmp_path):
    gan = tf.contrib.gan
    model = gan.gan_model(
        lambda z: z + tf.get_variable("shift", initializer=0.0),
        lambda x, _: x * tf.get_variable("slope", initializer=0.0),
        *(tf.ones([2, 1]), tf.zeros([2, 1])),
    )
    descent = tf.train.GradientDescentOptimizer(0.25)
    steps = gan.gan_train_ops(model, gan.gan_loss(model), descent, descent)
    turns = gan.get_sequential_train_hooks(gan.GANTrainSteps(1, 2))
    gan.gan_train(steps, str(tmp_path), turns, hooks=[tf.train.StopAtStepHook(2)])
    stored = tf.train.load_checkpoint(str(tmp_path)).get_tensor
    assert (stored("Generator/shift"), stored("Discriminator/slope")) == (0.125, 0.9375)


def test_a_full_pool_gives_older_values():
    x = tf.placeholder(tf.int32, ())
    pooled = tf.contrib.gan.features.tensor_pool(x, 1, 1.0)
    assert [run(pooled, {x: value}) for value in (1, 2, 3)] == [1, 1, 2]


def test_a_cached_session_keeps_its_config():
    case = tf.test.TestCase()
    with case.cached_session(), pytest.raises(ValueError, match="another config"):
        case.cached_session(config=tf.ConfigProto(device_count={"CPU": 2}))
    case.doCleanups()
