"""Imports of graphs in the forms that TensorFlow's releases wrote."""

import pytest
from checks import run

import evergraph.v1 as tf
from evergraph.formats import protos
from evergraph.formats.proto_files import parse_text


def node(name, op, inputs="", **attrs):
    result = protos.NodeDef(name=name, op=op, input=inputs.split())
    fields = {bool: "b", int: "i", bytes: "s"}
    for key, value in attrs.items():
        if isinstance(value, tf.DType):
            result.attr[key].type = value.as_datatype_enum
        elif isinstance(value, list):
            result.attr[key].shape.CopyFrom(tf.TensorShape(value).as_proto())
        else:
            setattr(result.attr[key], fields[type(value)], value)
    return result


def const(name, value, inputs=""):
    tensor = tf.make_tensor_proto(value)
    result = node(name, "Const", inputs, dtype=tf.as_dtype(tensor.dtype))
    result.attr["value"].tensor.CopyFrom(tensor)
    return result


def imported(nodes, *names, **options):
    return tf.import_graph_def(tf.GraphDef(node=nodes), return_elements=names, **options)


F, I = tf.float32, tf.int32  # noqa: E741


def test_prefixes_and_mapped_inputs():
    nodes = [node("x", "Placeholder", dtype=F), node("y", "Neg", "x", T=F)]
    (first,), (second,) = (imported(nodes, "y:0", input_map={"x": value}) for value in (1.0, 2.0))
    assert (first.name, second.name) == ("import/y:0", "import_1/y:0")
    assert run([first, second]) == [-1, -2]


def test_an_empty_placeholder_shape_was_once_unknown():
    for producer, rank in ((21, None), (22, 0)):
        nodes = [node("x", "Placeholder", dtype=F, shape=[])]
        graph_def = tf.GraphDef(node=nodes, versions={"producer": producer})
        assert tf.import_graph_def(graph_def, None, ["x:0"])[0].shape.rank == rank


def test_resource_variables():
    nodes = [
        node("v", "VarHandleOp", dtype=F, shape=[2], shared_name=b"v"),
        const("start", [1.0, 2.0]),
        const("one", 1),
        node("set", "AssignVariableOp", "v start", dtype=F),
        node("handle", "Identity", "v ^set", T=tf.resource),
        node("add", "AssignAddVariableOp", "handle start", dtype=F),
        node("row", "ResourceGather", "v one ^add", dtype=F, Tindices=I),
    ]
    assert run(imported(nodes, "row:0")) == [4]


def test_an_old_tensor_array_differentiates():
    nodes = [
        const("two", 2), const("one", 1), const("flow", 0.0), const("x", [3.0, 4.0]),
        node("array", "TensorArray", "two", dtype=F),
        node("filled", "TensorArrayUnpack", "array x flow", T=F),
        node("y", "TensorArrayRead", "array one filled", dtype=F),
    ]  # fmt: skip
    x, y = imported(nodes, "x:0", "y:0")
    assert [each.tolist() for each in run(tf.gradients(y * y, x) + tf.gradients(y, x))] == [
        [0, 8],
        [0, 1],
    ]


def test_a_queue_with_a_string_handle():
    queue, put = node("q", "FIFOQueue", capacity=2), node("put", "QueueEnqueue", "q x")
    take = node("take", "QueueDequeue", "q ^put")
    for each, key in ((queue, "component_types"), (put, "Tcomponents"), (take, "component_types")):
        each.attr[key].list.type.append(F.as_datatype_enum)
    assert run(imported([const("x", 3.0), queue, put, take], "take:0")) == [3]


def test_a_merge_of_unrelated_switches():
    nodes = [
        const("no", False), const("yes", True), const("a", 1.0), const("b", 2.0),
        node("first", "Switch", "a no", T=F), node("second", "Switch", "b yes", T=F),
        node("m", "Merge", "first:1 second:1", T=F, N=2),
    ]  # fmt: skip
    assert run(imported(nodes, "m:0", "m:1")) == [2, 1]


def test_a_loop_with_a_stack_and_a_node_before_its_exit():
    frame = {"frame_name": b"loop"}
    nodes = [
        const("zero", 0), node("stack", "Stack", elem_type=I),
        node("inner", "RefEnter", "stack", T=tf.string, is_constant=True, **frame),
        node("enter", "Enter", "zero", T=I, **frame), node("i", "Merge", "enter next", T=I, N=2),
        const("three", 3, "^i"), node("less", "Less", "i three", T=I),
        node("go", "LoopCond", "less"),
        node("switch", "Switch", "i go", T=I), node("body", "Identity", "switch:1", T=I),
        node("push", "StackPush", "inner body", T=I), const("one", 1, "^body"),
        node("sum", "Add", "body one", T=I), node("next", "NextIteration", "sum ^push", T=I),
        node("last", "Neg", "switch", T=I), node("exit", "Exit", "last", T=I),
        node("top", "StackPop", "stack ^exit", elem_type=I),
    ]  # fmt: skip
    assert run(imported(nodes, "exit:0", "top:0")) == [-3, 2]


LIBRARY = """
function {
  signature {
    name: "Twice" input_arg { name: "a" type: DT_FLOAT } output_arg { name: "b" type: DT_FLOAT }
  }
  node_def { name: "sum" op: "%s" input: "a" input: "a" attr { key: "T" value { type: DT_FLOAT } } }
  ret { key: "b" value: "sum:z:0" }
}"""


def test_library_functions():
    def calling(op_type):
        library = parse_text(LIBRARY % op_type, protos.FunctionDefLibrary)
        graph_def = tf.GraphDef(node=[const("x", 3.0), node("y", "Twice", "x")], library=library)
        return tf.import_graph_def(graph_def, None, ["x:0", "y:0"])

    x, y = calling("Add")
    assert run([y, tf.gradients(y, x)]) == [6, [2]]
    with pytest.raises(ValueError):
        calling("Twice")


def test_all_missing_op_types_are_named_at_once(capsys):
    imported([node("a", "Odder"), node("b", "Odd")])
    assert "Odd (node import/b), Odder (node import/a)" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("phrase", "nodes"),
    [
        ("not unique", [const("a", 1)]),
        ("Unknown input", [node("b", "Neg", "c", T=I)]),
        ("invalid output", [node("b", "Neg", "a:1", T=I)]),
        ("cycle", [node("b", "Neg", "c", T=I), node("c", "Neg", "b", T=I)]),
        ("incompatible with expected", [node("b", "Neg", "a", T=F)]),
        ("expected 2 inputs", [node("b", "Add", "a", T=I)]),
        ("missing attr", [node("b", "Neg", "a")]),
        ("mentions attr", [node("b", "Neg", "a", T=I, twice=True)]),
        ("not in a loop", [node("b", "Exit", "a", T=I)]),
        ("LoopCond", [node("b", "Enter", "a", T=I, frame_name=b"f")]),
    ],
)
def test_a_bad_graph_is_refused_and_adds_nothing(phrase, nodes):
    with pytest.raises(ValueError, match=phrase):
        imported([const("a", 1), *nodes])
    assert tf.get_default_graph().version == 0


def test_a_file_cannot_name_a_gradient_function():
    x, y = imported(
        [const("x", 1.0), node("y", "Neg", "x", T=F, _gradient_function=b"eval")], "x:0", "y:0"
    )
    assert run(tf.gradients(y, x)) == [-1]


def test_freezing_a_resource_variable_and_dropping_identities():
    nodes = [
        node("v", "VarHandleOp", dtype=F, shape=[]), const("start", 5.0),
        node("set", "AssignVariableOp", "v start", dtype=F),
        node("read", "ReadVariableOp", "v", dtype=F), node("y", "Neg", "read", T=F),
    ]  # fmt: skip
    imported(nodes, name="")
    with tf.Session() as session:
        session.run("set")
        frozen = tf.graph_util.convert_variables_to_constants(
            session, tf.GraphDef(node=nodes), ["y"]
        )
    lean = tf.graph_util.remove_training_nodes(frozen)
    assert [each.op for each in lean.node] == ["Const", "Neg"]
    assert run(imported(lean.node, "y:0")) == [-5]
    with pytest.raises(AssertionError, match="without ':0'"):
        tf.graph_util.extract_sub_graph(frozen, ["y:0"])
