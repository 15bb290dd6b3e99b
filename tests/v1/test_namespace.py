import importlib
import pkgutil

import pytest

import evergraph.v1 as tf
from evergraph.base import releases


def test_dir_and_hasattr_agree():
    for namespace in (tf, tf.train, tf.python.ops, tf.python.ops.nn_ops):
        assert all(hasattr(namespace, name) for name in dir(namespace))
    assert {"nn", "mul", "VERSION"} <= set(dir(tf)) and not hasattr(tf, "absent")


def test_every_file_imports():
    for module in pkgutil.walk_packages(tf.__path__, "evergraph.v1."):
        importlib.import_module(module.name)


def test_a_missing_name_suggests_near_ones():
    with pytest.raises(AttributeError, match=r"does not implement.*mean tf\.get_variable_scope"):
        _ = tf.get_variables_scope
    with pytest.raises(ImportError, match=r"Did you mean tf\.nn\.relu"):
        from evergraph.v1.nn import rellu  # noqa: F401


def test_a_pin_hides_old_names_and_sets_the_version():
    assert tf.__version__ == "1.15.5"
    releases.pin("1.0")
    assert tf.__version__ == tf.VERSION == "1.0.0" and "mul" not in dir(tf)
    with pytest.raises(AttributeError, match="Release 0.12 had it"):
        _ = tf.mul


def test_a_star_brings_names_and_submodules():
    namespace = {}
    exec("from evergraph.v1 import *", namespace)
    assert namespace["nn"] is tf.nn and namespace["pack"] is tf.pack


@pytest.mark.parametrize(
    "path, name, public",
    [
        ("python.ops.array_ops", "reshape", tf.reshape),
        ("python.framework.ops", "Graph", tf.Graph),
        ("python.platform.gfile", "Glob", tf.gfile.Glob),
        ("python.lib.io.file_io", "FileIO", tf.gfile.GFile),
        ("python.util.nest", "flatten", tf.nest.flatten),
        ("core.framework.graph_pb2", "GraphDef", tf.GraphDef),
    ],
)
def test_internal_paths(path, name, public):
    assert getattr(importlib.import_module(f"evergraph.v1.{path}"), name) is public


def test_tensorflow_2_can_be_turned_off_but_not_on():
    tf.compat.v1.disable_v2_behavior()
    assert not tf.executing_eagerly()
    with pytest.raises(NotImplementedError, match="eager execution"):
        tf.enable_eager_execution()


def test_local_devices():
    from evergraph.v1.python.client import device_lib

    first = device_lib.list_local_devices()[0]
    assert (first.name, first.device_type) == ("/device:CPU:0", "CPU")


def test_every_name_listed_for_libraries_exists():
    from evergraph.namespaces import modules
    from evergraph.namespaces.internal_paths import libraries

    missing = [
        f"{path}.{name}"
        for path, sources in libraries.ROWS.items()
        for source in sources
        for name in (each.partition("=")[0] for each in source.partition(":")[2].split(","))
        if not (module := modules.find_module(path)) or (name and not hasattr(module, name))
    ]
    assert missing == []
