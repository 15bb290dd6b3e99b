"""Exports what a test has built in every way, and compares each with the Session."""

import runpy

import numpy as np
import onnx
import onnxruntime
import torch

import evergraph
import evergraph.v1 as tf
from evergraph.export.exporting import Export
from evergraph.export.selection import Selection
from evergraph.export.torch_module import TranslatedModule

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def floats(*shape, name=None):
    return tf.placeholder(tf.float32, shape, name)


def named(*results):
    return {f"y{n}_{x.op.type}": x for n, x in enumerate(tf.nest.flatten(results))}


def randomised(session):
    """Gives each variable a value of its own, so that no mix-up hides behind zeros and ones."""
    session.run(tf.global_variables_initializer())
    for variable in tf.global_variables():
        if variable.dtype.is_floating and variable.shape.rank == 1:
            variable.load(RANDOM.uniform(0.5, 1.5, variable.shape.as_list()), session)
    return session


def frozen(session, selection):
    """The same model as a file would give it: its control flow lowered and lifted, shapes lost."""
    names = [x.op.name for x in (*selection.outputs.values(), *selection.inputs.values())]
    graph_def = tf.graph_util.convert_variables_to_constants(session, session.graph_def, names)
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(graph_def, name="")
    sides = (selection.inputs, selection.outputs)
    found = ({key: graph.get_tensor_by_name(x.name) for key, x in side.items()} for side in sides)
    return tf.Session(graph=graph), Selection(*found)


def source_runner(path):
    model = runpy.run_path(str(path))["load"]()
    return lambda feed: model(**{key: torch.as_tensor(x) for key, x in feed.items()})


def onnx_runner(path):
    onnx.checker.check_model(str(path), full_check=True)
    session = onnxruntime.InferenceSession(path)
    names = [each.name for each in session.get_outputs()]
    return lambda feed: dict(zip(names, session.run(None, feed)))


def compare(found, wanted, way, tolerance):
    assert list(found) == list(wanted)
    for key, expected in wanted.items():
        x = found[key].detach().numpy() if torch.is_tensor(found[key]) else found[key]
        message = f"{key}, as {way}"
        assert (x.dtype, x.shape) == (expected.dtype, expected.shape), message
        np.testing.assert_allclose(x, expected, tolerance, tolerance, err_msg=message)


def check_exports(folder, inputs, outputs, *feeds, ways="py onnx torch", freeze=False, tol=1e-4):
    """Each feed has a value an input. Gives the source that was written."""
    outputs = outputs if isinstance(outputs, dict) else {"y": outputs}
    outputs = {key: tf.identity(x, f"outputs/{key}") for key, x in outputs.items()}
    selection = Selection({x.op.name: x for x in inputs}, outputs)
    session = randomised(tf.Session())
    feeds = [
        {x.op.name: np.asarray(value, x.dtype.as_numpy_dtype) for x, value in zip(inputs, feed)}
        for feed in feeds
    ]
    wanted = [session.run(outputs, dict(zip(inputs, feed.values()))) for feed in feeds]
    if freeze:
        session, selection = frozen(session, selection)
    for way in ways.split():
        if way == "torch":
            module = evergraph.to_torch(list(selection.inputs.values()), selection.outputs, session)
            assert isinstance(module, TranslatedModule)
            run = lambda feed: module(*feed.values())  # noqa: B023, E731
        else:
            Export(session, selection).write(str(path := folder / f"model.{way}"), check=False)
            run = source_runner(path) if way == "py" else onnx_runner(path)
        for feed, expected in zip(feeds, wanted):
            compare(run(feed), expected, way, tol)
    return (folder / "model.py").read_text() if "py" in ways else None
