import pytest
from projects import Project

from evergraph.legacy import facts, survey

IMPORT = "import tensorflow as tf\n"
GRAPH = "tf.compat.v1.Session()\n"
LEAVE = "tf.compat.v1.disable_eager_execution()\n"


@pytest.mark.parametrize(
    ("source", "other", "is_second"),
    [
        (LEAVE, "", True),
        ("", LEAVE, True),
        ("tf.random.set_seed(1)", "", True),
        (GRAPH + "tf.nn.dropout(x, 1 - (keep))", "", True),
        (GRAPH + "tf.nn.dropout(x, rate=1 - (keep))", "tf.contrib.layers", True),
        (GRAPH + "tf.nn.dropout(x, 1 - rate)", "", False),
        (GRAPH + "tf.nn.dropout(x, 1 - (a + b))", "", False),
        ("tf.nn.dropout(x, 1 - (rate))", "", False),
        (LEAVE + "tf.nn.dropout(x, keep_prob=keep)", "", False),
        (LEAVE, "from tensorflow.contrib import slim", False),
        (LEAVE, "tf.placeholder(tf.float32)", False),
        ("import tensorflow.compat.v1 as tf1\ntf1.disable_v2_behavior()", "", False),
    ],
)
def test_the_inference(source, other, is_second):
    files = {
        name: facts.of_text(IMPORT + text, name) for name, text in [("a", source), ("b", other)]
    }
    assert bool(survey.Survey(files).second_release("a")) == is_second


def test_every_file_gets_the_meaning_unless_a_release_is_pinned(tmp_path):
    project = Project(tmp_path)
    project.write("model.py", "from tensorflow.nn import dropout\nimport tensorflow")
    program = """
        import tensorflow as tf, model
        tf.compat.v1.disable_eager_execution()
        tf.autograph.set_verbosity(0)
        tf.config.threading.set_inter_op_parallelism_threads(2)
        x = tf.compat.v1.placeholder(tf.float32, [None, 3])
        _, width = x.get_shape()
        print(x.shape[0] is None, type(width) is int, end=" ")
        kept = model.dropout(tf.ones(1000), 0.1) > 0
        print(tf.compat.v1.Session().run(kept).mean() > 0.5, model.tensorflow.where is tf.where)
    """
    result = project.run(program)
    assert result.stdout == "True True True True\n"
    assert (
        "TensorFlow 2's meanings (tf.compat.v1.disable_eager_execution at main.py:2"
        in result.stderr
    )
    assert project.run(program, "--release", "1.15").stdout == "False False False True\n"
