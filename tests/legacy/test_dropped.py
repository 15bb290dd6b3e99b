import importlib.util

import numpy as np
import pytest
from google.protobuf import descriptor_pb2
from projects import Project, adapted

from evergraph.legacy import facts, survey
from evergraph.legacy.dropped import generated_protos, images, lookup, table


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def test_every_stand_in_exists():
    references = table.ALL_NAMES | table.CHANGED | table.PYTHON2_CHANGED | table.METHODS
    for path, reference in references.items():
        if (
            "." not in path
            or path.partition(".")[0] in table.ALL_MODULES
            or importlib.util.find_spec(path.partition(".")[0])
        ):
            assert lookup.stand_in(reference) is not None or path == "scipy.newaxis", path


@pytest.mark.parametrize(
    "expression, value",
    [
        ("np.zeros(1, np.int).dtype == int and np.float is float", True),
        ("np.product([2, 3]) + np.asscalar(np.ones(1)) + np.math.factorial(3)", 13),
        ("np.array([[1], [2, 3]]).tolist()", [[1], [2, 3]]),
        ("np.asarray([np.ones((2, 1)), np.ones((2, 3))]).shape", (2,)),
        ("np.array([1.0, np.ones(1)], np.float32).tolist()", [1, 1]),
        ("np.resize([1.0, np.ones(1)], [2, 1]).shape, np.argmax([1, np.full(1, 2)])", ((2, 1), 1)),
        ("np.empty(1, dtype=np.integer).dtype.name", "int64"),
        (
            "[np.dtype(kind).name for kind in (np.floating, np.int8, 'f')]",
            ["float64", "int8", "float32"],
        ),
        ("inspect.formatargspec(['a', 'b'], 'c', 'd', [1])", "(a, b=1, *c, **d)"),
        ("inspect.formatargspec(['a'], None, None, [1], formatvalue=lambda _: '')", "(a)"),
        ("np.array([1], copy=False).tolist()", [1]),
        ("np.fromstring(np.uint8([1, 2]).tostring(), np.uint8).tolist()", [1, 2]),
        ("np.vstack(np.ones(2) for _ in range(3)).shape", (3, 2)),
        ("np.linspace(0, 1, 3.0).tolist()", [0, 0.5, 1]),
        ("np.sum(n for n in range(4)) + np.arange(4).ptp()", 9),
        ("float(np.ones((1, 1))), '%.1f %s' % (np.ones(1), 'a')", (1.0, "1.0 a")),
        ("isinstance({}, collections.Mapping) and time.clock() > 0", True),
        ("np.arange(5)[5 / 2 :].tolist(), {2.5: 1}[5 / 2]", ([2, 3, 4], 1)),
        ("np.zeros((4 / 2, np.ceil(2.5))).reshape(6 / 2, -1).shape", (3, 2)),
        ("np.min(0.25, np.sqrt(0.5))", 0.25),
        ("len(random.sample({1, 2, 3}, 2))", 2),
        ("inspect.getargspec(lambda a, b=1, **c: 0)", (["a", "b"], None, "c", (1,))),
    ],
)
def test_old_spellings(expression, value):
    program = f"import collections, inspect, random, time, numpy as np\nresult = {expression}"
    assert adapted(program)["result"] == value


def test_a_numerical_derivative():
    found = adapted("""
        from scipy.misc import derivative
        slopes = [derivative(pow, 2.0, 0.5, n, [3], order) for n, order in [(1, 3), (1, 5), (2, 3)]]
    """)
    assert found["slopes"] == pytest.approx([12.25, 12, 12])


def test_iterators_that_are_used_as_lists():
    found = adapted("""
        import itertools, random
        class Model:
            def __init__(self, text):
                self.sizes = map(int, text.split())
            def depth(self):
                return len(self.sizes)
        order = range(3)
        random.shuffle(order)
        result = Model("1 2").depth(), sorted(order), {"a": 1}.keys()[0], range(2) + [5]
        endless, plain = map(abs, itertools.count()), range(3)
        first = next(endless) + plain[1]
    """)
    assert found["result"] == (2, [0, 1, 2], "a", [0, 1, 5])
    assert (found["first"], found["plain"]) == (1, range(3))


def test_a_latex_preamble_may_be_a_list():
    found = adapted("""
        import matplotlib as mpl
        with mpl.rc_context():
            mpl.rcParams.update({"pgf.preamble": ["a", "b"], "text.latex.unicode": True})
            result = mpl.rcParams["pgf.preamble"]
    """)
    assert found["result"] == "a\nb"


def test_a_module_from_an_old_protoc():
    file = descriptor_pb2.FileDescriptorProto(name="old.proto", package="old")
    file.message_type.add(name="Box").field.add(name="width", number=1, type="TYPE_INT32")
    file.enum_type.add(name="Kind").value.add(name="SQUARE", number=4)
    found = adapted(f"""
        from google.protobuf import descriptor as _descriptor
        __name__ = "old_pb2"
        DESCRIPTOR = _descriptor.FileDescriptor(serialized_pb={file.SerializeToString()!r})
        _BOX = _descriptor.Descriptor(name="Box")
    """)
    assert found["Box"](width=3).SerializeToString() == b"\x08\x03" and found["SQUARE"] == 4
    assert not generated_protos.is_outdated(descriptor_pb2.__file__)


def test_old_imports_and_statements():
    namespace = adapted("""
        import numpy as np, scipy.misc, scipy.sparse
        from numpy import *
        from scipy.sparse.linalg.eigen.arpack import eigsh
        from sklearn import cross_validation
        from sklearn.cross_validation import KFold
        from sklearn.manifold import TSNE
        row = zeros(2)
        row[1] = np.ones(1)
        small = scipy.misc.imresize(np.zeros((4, 6, 3)), 0.5).shape
        folds = [test.tolist() for _, test in KFold(4, n_folds=2)]
        split, tsne = cross_validation.train_test_split, TSNE(n_iter=300)
        dense = scipy.sparse.eye(2).tocsr().A
    """)
    assert namespace["row"].tolist() == [0, 1] and namespace["Inf"] == np.inf
    assert namespace["small"] == (2, 3, 3) and namespace["folds"] == [[0, 1], [2, 3]]
    assert 300 in namespace["tsne"].get_params().values()
    assert namespace["dense"].tolist() == [[1, 0], [0, 1]] and "float" not in namespace


def test_images_are_stretched_as_scipy_stretched_them(tmp_path):
    images.imsave(tmp_path / "a.png", np.array([[-1.0, 0.0, 1.0]]))
    assert images.imread(tmp_path / "a.png").tolist() == [[0, 128, 255]]
    assert images.imread(tmp_path / "a.png", mode="RGB").shape == (1, 3, 3)
    assert images.imread(tmp_path / "a.png", flatten=True).dtype == np.float32
    pixels = np.full((10, 10, 3), 7, np.uint8)
    assert (images.imresize(pixels, [4, 2]) == np.full((4, 2, 3), 7)).all()
    assert images.imresize(pixels, 30, "nearest").shape == (3, 3, 3)


def test_only_the_users_modules_get_them_and_one_line_says_so(project):
    project.write("site-packages/library.py", "import numpy\nHAS = hasattr(numpy, 'float')")
    program = "import library, numpy as np\nprint(np.float, library.HAS)"
    result = project.run(program, PYTHONPATH="site-packages")
    assert result.stdout == "<class 'float'> False\n"
    assert len(result.stderr.splitlines()) == 1 and "numpy.float" in result.stderr
    assert project.evergraph("run", "--no-adapt", "main.py", PYTHONPATH="site-packages").returncode


@pytest.mark.parametrize(
    "program, release",
    [
        ("tf.concat(1, [a, b])", (0, 12)),
        ("tf.nn.softmax_cross_entropy_with_logits(a, b)", (0, 12)),
        ("tf.concat([a, b], 1)", None),
        ("tf.mul(a, b); tf.layers.dense(a, 1)", None),
        ("try:\n    f = tf.scalar_summary\nexcept:\n    f = tf.summary.scalar", None),
        ("f = tf.mul if 'mul' in dir(tf) else tf.multiply", None),
        ("FLAGS._parse_flags()", (1, 4)),
        ("print(FLAGS.__flags)", (1, 4)),
        ("print(FLAGS.__flags['a'].value)", None),
        ("[flag.value for _, flag in FLAGS.__flags.items()]", None),
        ("[summary.value for _, flag in FLAGS.__flags.items()]", (1, 4)),
    ],
)
def test_the_release_is_told_from_spellings(program, release):
    found = facts.of_text(f"import tensorflow as tf\n{program}", "x.py")
    inferred = survey.Survey({"x.py": found}).old_release()
    assert (inferred and inferred[0]) == release


def test_a_string_from_a_tensor_can_be_searched_for_text():
    namespace = adapted("""
        def unused():
            import tensorflow
        path = b'a.wav'
        renamed, parts = path.replace('wav', 'npy'), path.split(b'.')
    """)
    assert (namespace["renamed"], namespace["parts"]) == ("a.npy", [b"a", b"wav"])


def test_a_helper_can_end_the_generator_that_calls_it():
    namespace = adapted("""
        def shard(number):
            if number == 2:
                raise StopIteration
            return number
        def shards():
            for number in range(5):
                yield shard(number)
        found = list(shards())
    """)
    assert namespace["found"] == [0, 1]
