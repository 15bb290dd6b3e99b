import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from projects import Project

from evergraph.legacy import old_packages

USES_OLD_NAME = "import numpy as np\ndef one(): return np.float(1)\n"


def install(site, name, source="", *fields):
    (site / name).mkdir(parents=True)
    (site / name / "__init__.py").write_text(source)
    if fields:
        info = site / f"other_name_{name}-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(
            "\n".join([f"Name: other-name-{name}", "Version: 1.0", *fields])
        )
        (info / "RECORD").write_text(f"{name}/__init__.py,,\n")
    return str(site / name / "__init__.py")


def classifier(minor):
    return f"Classifier: Programming Language :: Python :: 3.{minor}"


@pytest.mark.parametrize(
    ("source", "fields", "is_old"),
    [
        ("import tensorflow as tf", [], True),
        ("from collections import Mapping", [classifier(4)], True),
        ("from collections import OrderedDict", [classifier(4)], False),
        ("settings = yaml.load(file)", [classifier(6)], True),
        ("settings = yaml.load(file, Loader=yaml.SafeLoader)", [classifier(6)], False),
        ("x = np.zeros(3, dtype=np.float)", [], True),
        ("isinstance(count, (int, np.int))", [], True),
        ("x = np.zeros(3, dtype=np.float32)", [], False),
        ("from keras.layers import Dense", ["Requires-Python: >=3.5.*"], True),
        ("", ["Requires-Dist: Keras"], True),
        ("", ["Requires-Dist: tensorflow-gpu (<2)", "Requires-Python: <3.7"], True),
        ("", ["Requires-Dist: numpy", classifier(7)], True),
        ("", ["Requires-Dist: numpy", "Classifier: Programming Language :: Python :: 2"], True),
        ("", ["Requires-Dist: numpy"], False),
        ("", ["Requires-Dist: Pillow", classifier(4)], True),
        ("", ["Requires-Dist: scikit_learn (>=0.18)", classifier(6)], True),
        ("", ["Requires-Dist: requests", classifier(4)], False),
        ("", [classifier(7)], False),
        ("", ["Requires-Dist: tensorflow; extra == 'all'"], False),
        ("def f():\n    import tensorflow", [], False),
        ("import tensorflow", ["Requires-Python: >=3.9"], False),
        ("import tensorflow", [classifier(7), classifier(11)], False),
    ],
)
def test_the_rule(tmp_path, monkeypatch, source, fields, is_old):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    filename = install(tmp_path / "site-packages", "lib", source, *fields)
    assert old_packages.holding(filename) == ("lib" if is_old else None)


@pytest.mark.parametrize("name", ["numpy", "torch", "scipy", "six", "tqdm", "safetensors"])
def test_current_packages_are_left_alone(name, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert old_packages.holding(__import__(name).__file__) is None


def test_old_packages_are_adapted_and_flags_overrule(tmp_path):
    project = Project(tmp_path)
    site = project.folder / "site-packages"
    install(site, "old", USES_OLD_NAME, "Requires-Dist: keras")
    install(site, "older", "print 'half', 1 / 2\n", "Requires-Dist: keras")
    install(site, "plain", USES_OLD_NAME)
    program = """
        import old, older, plain
        for each in (old, plain):
            try:
                print(each.one() / 2)
            except AttributeError:
                print("as installed")
    """
    result = project.run(program, PYTHONPATH=str(site))
    assert result.stdout.splitlines() == ["half 0", "0.5", "as installed"]
    assert "old installed packages, first old" in result.stderr
    flags = ("--adapt-package", "plain", "--keep-package", "old")
    result = project.run(program, *flags, PYTHONPATH=str(site))
    assert result.stdout.splitlines() == ["half 0", "as installed", "0.5"]


def test_pkg_resources(tmp_path):
    project = Project(tmp_path)
    project.write("pack/__init__.py", "")
    project.write("pack/data/words.txt", "abc")
    result = project.run("""
        import pkg_resources as p
        print(p.resource_string("pack", "data/words.txt"), p.resource_listdir("pack", "data"))
        print(p.parse_version("1.9") < p.parse_version("1.15"), p.require("numpy>=1")[0].key)
        print([each.specs for each in p.parse_requirements("a>=1 # why\\n\\nb")])
        for wanted in ("numpy<1", "no-such-thing"):
            try:
                p.get_distribution(wanted)
            except p.ResolutionError as error:
                print(type(error).__name__)
    """)
    assert result.stdout.splitlines() == [
        "b'abc' ['words.txt']",
        "True numpy",
        "[[('>=', '1')], []]",
        "VersionConflict",
        "DistributionNotFound",
    ]


def test_an_old_generated_file_may_hold_tensorflows_messages(tmp_path):
    project = Project(tmp_path)
    file = FileDescriptorProto(
        name="ask.proto", dependency=["tensorflow/core/framework/tensor.proto"]
    )
    file.message_type.add(name="Ask").field.add(
        name="x", number=1, label=1, type_name=".tensorflow.TensorProto"
    )
    generated = f"DESCRIPTOR = _descriptor.FileDescriptor(serialized_pb={file.SerializeToString()})"
    project.write("site-packages/ask_pb2.py", generated)
    program = """
        import ask_pb2, tensorflow as tf
        ask = ask_pb2.Ask()
        ask.x.CopyFrom(tf.make_tensor_proto([1, 2]))
        print(tf.make_ndarray(ask_pb2.Ask.FromString(ask.SerializeToString()).x))
    """
    assert project.run(program, PYTHONPATH="site-packages").stdout == "[1 2]\n"


def test_a_library_may_import_what_is_absent_until_it_is_used(tmp_path):
    project = Project(tmp_path)
    project.write("site-packages/old/later.py", "from tensorflow.python import nowhere")
    library = """
        import tensorflow.nowhere as gone
        from tensorflow.python.pywrap_tensorflow_internal import NewCheckpointReader, TF_Nothing
        from keras.nowhere import Base

        class Derived(Base): pass
        class Inner(gone.Class): pass
        try:
            from old import later
        except ImportError:
            later = None
    """
    project.write("site-packages/old/__init__.py", library)
    program = """
        import old, tensorflow as tf
        print(old.later, old.NewCheckpointReader is tf.train.NewCheckpointReader)
        for use in ("old.Derived()", "old.Inner()", "old.gone.f", "old.TF_Nothing(1)"):
            try:
                eval(use)
            except (NotImplementedError, AttributeError) as error:
                print(error)
        try:
            import tensorflow.nowhere
        except ImportError:
            print("refused")
    """
    result = project.run(program, PYTHONPATH="site-packages")
    first, *errors, last = result.stdout.splitlines()
    assert (first, last) == ("None True", "refused")
    causes = ["'keras.nowhere'", "tf.nowhere", "tf.nowhere", "internal.TF_Nothing"]
    assert [cause in error for cause, error in zip(causes, errors)] == [True] * 4


def test_a_program_may_import_an_absent_part_of_keras_until_it_is_used(tmp_path):
    project = Project(tmp_path)
    project.write("optional.py", "from keras.nowhere import Base")
    program = """
        from keras.layers import Dense, Dence
        try:
            import optional
        except ImportError:
            print(Dense.__name__)
        Dence(3)
    """
    result = project.evergraph("run", project.write("main.py", program))
    assert result.stdout == "Dense\n"
    assert "Dence cannot be used" in result.stderr


def test_a_graph_is_known_for_tensorflows_by_its_module(tmp_path):
    result = Project(tmp_path).run("import tensorflow as tf; print(type(tf.get_default_graph()))")
    assert result.stdout == "<class 'tensorflow.python.framework.ops.Graph'>\n"
