import os
import threading

import numpy as np
import pytest

import evergraph.v1 as tf
from evergraph.base import releases
from evergraph.formats import protos
from evergraph.saving import saver_builder
from evergraph.saving.checkpoint_utils import print_tensors_in_checkpoint_file
from evergraph.saving.saveables import SaveableObject, SaveSpec


def started():
    session = tf.Session()
    session.run(tf.global_variables_initializer())
    return session


@pytest.fixture
def saved(tmp_path):
    """Saves values, under their keywords, from a graph of their own."""

    def save(**values):
        with tf.Graph().as_default():
            variables = {name: tf.Variable(value) for name, value in values.items()}
            return tf.train.Saver(variables).save(started(), tmp_path / "old")

    return save


@pytest.mark.parametrize("write_version", [1, 2])
@pytest.mark.parametrize("sharded", [False, True])
def test_round_trip_across_devices_and_partitions(tmp_path, write_version, sharded):
    table = np.arange(14, dtype=np.float32).reshape(7, 2)

    def build(parts, scale):
        cut = tf.fixed_size_partitioner(parts)
        with tf.device("/cpu:0"):
            words = tf.Variable([b"a\0" * scale, b""], name="words")
        return words, tf.get_variable("table", initializer=table * scale, partitioner=cut)

    build(3, 1)
    saver = tf.train.Saver(sharded=sharded, write_version=write_version)
    prefix = saver.save(started(), tmp_path / "m", np.int64(4))
    assert prefix == tf.train.latest_checkpoint(tmp_path)
    assert tf.train.list_variables(tmp_path) == [("table", [7, 2]), ("words", [2])]
    names = {
        (1, False): ["m-4"],
        (1, True): ["m-4-00000-of-00002", "m-4-00001-of-00002"],
        (2, False): ["m-4.data-00000-of-00001", "m-4.index"],
        (2, True): ["m-4.data-00000-of-00002", "m-4.data-00001-of-00002", "m-4.index"],
    }
    assert sorted(os.listdir(tmp_path)) == [
        "checkpoint",
        *names[write_version, sharded],
        "m-4.meta",
    ]
    with tf.Graph().as_default(), tf.Session() as session:
        words, parts = build(2, 0)
        tf.train.Saver().restore(session, prefix)
        assert session.run(words).tolist() == [b"a\0", b""]
        np.testing.assert_array_equal(np.vstack(session.run(list(parts))), table)


def test_the_ops_have_tensorflows_names(graph):
    tf.Variable(1.0, name="v")
    saver_def = tf.train.Saver().as_saver_def()
    assert saver_def.filename_tensor_name == "save/Const:0"
    assert saver_def.save_tensor_name == "save/control_dependency:0"
    assert [op.name for op in graph.get_operations()[4:]] == [
        f"save/{name}"
        for name in [
            "filename/input",
            "filename",
            "Const",
            "SaveV2/tensor_names",
            "SaveV2/shape_and_slices",
            "SaveV2",
            "control_dependency",
            "RestoreV2/tensor_names",
            "RestoreV2/shape_and_slices",
            "RestoreV2",
            "Assign",
            "restore_all",
        ]
    ]


def listed(folder):
    paths = tf.train.get_checkpoint_state(folder).all_model_checkpoint_paths
    return [os.path.basename(path) for path in paths]


def on_disk(folder):
    return sorted({name.partition(".")[0] for name in os.listdir(folder)} - {"checkpoint"})


@pytest.mark.parametrize(
    ("options", "in_state", "kept"),
    [
        ({"max_to_keep": 2}, ["m-2", "m-3"], ["m-2", "m-3"]),
        ({"max_to_keep": None}, ["m-3"], ["m-1", "m-2", "m-3"]),
        ({"max_to_keep": 1, "keep_checkpoint_every_n_hours": 0}, ["m-3"], ["m-1", "m-2", "m-3"]),
        ({"max_to_keep": 1, "pad_step_number": True}, ["m-00000003"], ["m-00000003"]),
    ],
)
def test_old_checkpoints(tmp_path, options, in_state, kept):
    step = tf.Variable(3)
    saver, session = tf.train.Saver(**options), started()
    for each in 1, 2, 2, step:
        saver.save(session, tmp_path / "m", each)
    assert (listed(tmp_path), on_disk(tmp_path)) == (in_state, kept)


def test_two_spellings_of_a_prefix_do_not_delete_the_new_checkpoint(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tf.Variable(1, name="v")
    saver = tf.train.Saver(max_to_keep=1, save_relative_paths=True)
    for spelling in "m", "./m", tmp_path / "m":
        saver.save(started(), spelling)
    assert tf.train.load_variable(".", "v:0") == 1
    assert (tmp_path / "checkpoint").read_text().startswith('model_checkpoint_path: "m"')


def test_a_failed_save_deletes_nothing(tmp_path):
    tf.Variable(1)
    saver = tf.train.Saver(max_to_keep=1)
    saver.save(started(), tmp_path / "m", 1)
    with pytest.raises(tf.errors.FailedPreconditionError, match="uninitialized"):
        saver.save(tf.Session(), tmp_path / "m", 2)
    with pytest.raises(ValueError, match="Parent directory"):
        saver.save(started(), tmp_path / "a/b/m")
    assert listed(tmp_path) == on_disk(tmp_path) == ["m-1"]


@pytest.mark.parametrize("sequentially", [False, True])
@pytest.mark.parametrize(
    ("second", "error", "message"),
    [
        ({"bb": [5.0]}, tf.errors.NotFoundError, r"Key b not found(.|\n)*first:\n  bb \[1\]"),
        ({"b": [5.0, 6]}, tf.errors.InvalidArgumentError, r"lhs shape= \[1\] rhs shape= \[2\]"),
        ({"b": [5]}, tf.errors.InvalidArgumentError, "expected dtype float does not equal"),
        ({"b": [5.0]}, tf.errors.DataLossError, "Checksum does not match"),
    ],
)
def test_a_failed_restore_changes_no_variable(saved, second, error, message, sequentially):
    prefix = saved(a=4.0, **second)
    if error is tf.errors.DataLossError:
        with open(f"{prefix}.data-00000-of-00001", "r+b") as file:
            file.seek(5)
            file.write(b"\1")
    variables = [tf.Variable(1.0, name="a"), tf.Variable([2.0], name="b")]
    session = started()
    with pytest.raises(error, match=message):
        tf.train.Saver(restore_sequentially=sequentially).restore(session, prefix)
    assert np.hstack(session.run(variables)).tolist() == [1, 2]


def test_a_restore_in_batches_never_mixes_two_saves(tmp_path, monkeypatch):
    monkeypatch.setattr(saver_builder, "_RESTORE_BATCH_BYTES", 1)
    variables = [tf.Variable(0) for _ in range(8)]
    advance = [tf.assign_add(each, 1) for each in variables]
    saver, trainer = tf.train.Saver(), started()
    prefix = saver.save(trainer, tmp_path / "m")

    def train():
        for _ in range(15):
            trainer.run(advance)
            saver.save(trainer, prefix, write_meta_graph=False)

    thread, session = threading.Thread(target=train), tf.Session()
    thread.start()
    while thread.is_alive():
        saver.restore(session, prefix)
        assert len(set(session.run(variables))) == 1


def test_reshape_and_unknown_shapes(saved):
    prefix = saved(v=[1, 2, 3, 4])
    square = tf.Variable([[0, 0], [0, 0]])
    loose = tf.Variable([0], validate_shape=False)
    session = tf.Session()
    tf.train.Saver({"v": square}, reshape=True).restore(session, prefix)
    tf.train.Saver({"v": loose}).restore(session, prefix)
    assert session.run(square).tolist() == [[1, 2], [3, 4]]
    assert session.run(loose).tolist() == [1, 2, 3, 4]


def test_a_saveable_object(tmp_path):
    class Doubled(SaveableObject):
        def restore(self, restored_tensors, restored_shapes):
            return tf.assign(self.op, restored_tensors[0] / 2)

    value = tf.Variable(3.0, collections=[])
    saveable = Doubled(value, [SaveSpec(value * 2, "", "twice")], "doubled")
    tf.add_to_collection(tf.GraphKeys.SAVEABLE_OBJECTS, saveable)
    saver, session = tf.train.Saver(), tf.Session()
    session.run(value.initializer)
    prefix = saver.save(session, tmp_path / "m", write_meta_graph=False)
    saver.restore(session := tf.Session(), prefix)
    assert (tf.train.load_variable(prefix, "twice"), session.run(value)) == (6, 3)


def test_an_object_based_checkpoint_restores_by_name(saved):
    key = "layer/kernel/.ATTRIBUTES/VARIABLE_VALUE"
    objects = protos.TrackableObjectGraph(
        nodes=[{"attributes": [{"full_name": "dense/kernel", "checkpoint_key": key}]}]
    )
    prefix = saved(**{key: 5.0, "_CHECKPOINTABLE_OBJECT_GRAPH": objects.SerializeToString()})
    kernel, session = tf.Variable(0.0, name="dense/kernel"), tf.Session()
    tf.train.Saver().restore(session, prefix)
    assert session.run(kernel) == 5


def test_bad_arguments(tmp_path):
    with pytest.raises(ValueError, match="No variables to save"):
        tf.train.Saver()
    assert tf.train.Saver(allow_empty=True).save(tf.Session(), tmp_path / "m") is None
    v = tf.Variable(1.0)
    for var_list, error, message in [
        ({"a": v, "b": v}, ValueError, "restored with two names"),
        ([v + 1], TypeError, "not a Variable"),
        ({"a": v + 1}, TypeError, "Not a variable"),
        (v, TypeError, "in a dict or a list"),
    ]:
        with pytest.raises(error, match=message):
            tf.train.Saver(var_list)
    saver = tf.train.Saver([v, v])
    with pytest.raises(ValueError, match="is None"):
        saver.restore(tf.Session(), None)
    with pytest.raises(ValueError, match="not a valid checkpoint"):
        saver.restore(tf.Session(), tmp_path / "absent")
    releases.pin("1.8")
    with pytest.raises(tf.errors.NotFoundError):
        saver.restore(tf.Session(), tmp_path / "absent")
    with pytest.raises(ValueError, match="same name"):
        tf.train.Saver([v, v])


def test_init_from_checkpoint(saved):
    prefix = saved(**{"old/w": [1.0, 2, 3], "old/b": 4.0, "other": 5.0})
    with tf.variable_scope("new"):
        w = tf.get_variable("w", [3], partitioner=tf.fixed_size_partitioner(2))
        b = tf.get_variable("b", [])
        untouched = tf.Variable(6.0)
    by_object, by_name = tf.Variable(0.0), tf.get_variable("named", [])
    tf.train.init_from_checkpoint(prefix, {"old/": "new/", "other": by_object, "old/b": "named"})
    values = started().run([*w, b, by_object, untouched, by_name])
    assert np.hstack(values).tolist() == [1, 2, 3, 4, 5, 6, 4]
    for mapping, message in [
        ({"absent": b}, "Tensor absent is not found"),
        ({"old/w": b}, "doesn't match with shape"),
        ({"other": "nomed"}, "Did you mean named"),
    ]:
        with pytest.raises(ValueError, match=message):
            tf.train.init_from_checkpoint(prefix, mapping)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("parts", [1, 2])
def test_warm_start_follows_the_vocabulary(tmp_path, saved, axis, parts):
    turn = np.transpose if axis else np.asarray
    prefix = saved(table=turn(np.float32([[1, 2], [3, 4], [5, 6]])), was=7.0)
    (tmp_path / "before").write_text("a\nb\nc\n")
    (tmp_path / "after").write_bytes(b"\xef\xbb\xbfc\r\nnew\r\na")
    shape = turn(np.zeros((4, 2))).shape
    table = tf.get_variable("table", shape, partitioner=tf.fixed_size_partitioner(parts))
    renamed = tf.get_variable("renamed", [])
    words = tf.train.VocabInfo(
        tmp_path / "after", 3, 1, tmp_path / "before", -1, tf.constant_initializer(9), axis
    )
    tf.train.warm_start(prefix, ".*", {"table": words}, {"renamed": "was"})
    session = started()
    assert turn(session.run(table.as_tensor())).tolist() == [[5, 6], [9, 9], [1, 2], [9, 9]]
    assert session.run(renamed) == 7
    with pytest.raises(ValueError, match="not used"):
        tf.train.warm_start(prefix, "table", None, {"renamed": "was"})


def test_warm_start_finds_a_name_in_an_object_based_checkpoint(tmp_path):
    with tf.Graph().as_default():
        checkpoint = tf.train.Checkpoint(attribute=tf.Variable([3.0, 4.0], name="weights"))
        checkpoint.save(str(tmp_path / "new" / "folder" / "objects"), started())
    weights = tf.Variable([0.0, 0.0], name="weights")
    tf.train.warm_start(str(tmp_path / "new" / "folder"))
    assert started().run(weights).tolist() == [3, 4]


def test_keras_weights_may_be_named_as_the_state_file_is(tmp_path):
    model = tf.keras.Sequential([tf.keras.layers.Dense(1, input_dim=1, kernel_initializer="ones")])
    model.save_weights(str(tmp_path / "checkpoint"))
    model.set_weights([np.zeros([1, 1]), np.zeros(1)])
    model.load_weights(tf.train.latest_checkpoint(str(tmp_path)))
    assert model.predict([2.0]).tolist() == [[2]]


def test_checkpoints_iterator_ends_at_its_timeout(tmp_path, saved):
    prefix = saved(v=1)
    assert list(tf.train.checkpoints_iterator(tmp_path, timeout=0)) == [prefix]


def test_printing_a_checkpoint(saved, capsys):
    prefix = saved(a=[1, 2], b=3.0)
    print_tensors_in_checkpoint_file(prefix, "a", False, count_exclude_pattern="b")
    assert capsys.readouterr().out == "tensor_name:  a\n[1 2]\n# Total number of params: 2\n"
    print_tensors_in_checkpoint_file(prefix, "", False)
    assert capsys.readouterr().out.startswith("a (DT_INT32) [2]\nb (DT_FLOAT) []\n")
