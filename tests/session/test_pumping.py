"""A queue runner that takes groups must enqueue what one that takes single records does."""

import contextlib

import numpy as np
import pytest

import evergraph.v1 as tf
from evergraph.session import pumping


@pytest.fixture
def groups(monkeypatch):
    """The size of each group that was worked on at once."""
    sizes, work = [], pumping.Pump._worked

    def worked(*arguments):
        elements = work(*arguments)
        sizes.extend([len(elements)] if elements else [])
        return elements

    monkeypatch.setattr(pumping.Pump, "_worked", worked)
    return sizes


def drained(session, fetches):
    """All batches, and the error that stopped a runner."""
    session.run([tf.global_variables_initializer(), tf.local_variables_initializer()])
    coordinator, found = tf.train.Coordinator(), []
    tf.train.start_queue_runners(session, coordinator)
    with contextlib.suppress(tf.errors.OutOfRangeError):
        while True:
            found.append(session.run(fetches))
    coordinator.request_stop()
    try:
        coordinator.join()
    except tf.errors.OpError as error:
        return found, type(error)
    return found, None


def lines(folder, texts):
    for place, text in enumerate(texts):
        (folder / str(place)).write_text("".join(f"{each}\n" for each in text))
    paths = [str(folder / str(place)) for place in range(len(texts))]
    return tf.TextLineReader().read(tf.train.string_input_producer(paths, 1, shuffle=False))


def test_records_keep_their_order_and_their_keys(tmp_path, session, groups):
    key, line = lines(tmp_path, [range(70), range(70, 100)])
    number = tf.string_to_number(line, tf.int32)
    batch = tf.train.batch([key, tf.range(number % 3), number], 10, dynamic_pad=True)
    found, error = drained(session, batch)
    keys, rows, numbers = map(np.concatenate, zip(*found))
    assert error is None and numbers.tolist() == list(range(100)) and max(groups) > 8
    assert rows.tolist() == [[0, n % 3 // 2] for n in range(100)]
    assert keys[71] == bytes(tmp_path / "1") + b":2"


def test_slices_stay_paired_and_none_is_lost(session, groups):
    x, y = tf.train.slice_input_producer([np.arange(90.0), np.arange(90)], 2)
    batch = tf.train.shuffle_batch([x + 0.5, y], 9, 50, 20, num_threads=2)
    xs, ys = map(np.concatenate, zip(*drained(session, batch)[0]))
    assert (xs == ys + 0.5).all() and sorted(ys) == sorted([*range(90)] * 2) and max(groups) > 1


def test_the_records_before_a_bad_one_are_enqueued(tmp_path, session, groups):
    number = tf.string_to_number(lines(tmp_path, [[*range(20), "x", 21]]).value)
    found, error = drained(session, tf.train.batch([number], 1, capacity=99))
    assert np.ravel(found).tolist() == list(range(20)) and groups
    assert error is tf.errors.InvalidArgumentError


def test_the_records_before_the_damage_in_a_file_are_enqueued(tmp_path, session, groups):
    with tf.python_io.TFRecordWriter(path := str(tmp_path / "data")) as writer:
        for n in range(21):
            writer.write(b"%d" % n)
    (tmp_path / "data").write_bytes((tmp_path / "data").read_bytes()[:-2])
    _, record = tf.TFRecordReader().read(tf.train.string_input_producer([path], 1))
    found, error = drained(session, tf.train.batch([record], 1, capacity=99))
    assert list(map(int, np.ravel(found))) == list(range(20)) and groups
    assert error is tf.errors.DataLossError


def test_it_waits_for_no_second_element(session, groups):
    queue, given = tf.FIFOQueue(9, tf.int32, [[]]), tf.placeholder(tf.int32, [])
    put, doubled = queue.enqueue(given), tf.train.batch([queue.dequeue() * 2], 1)
    tf.train.start_queue_runners(session)
    for n in range(5):
        session.run(put, {given: n})
        assert session.run(doubled) == [2 * n]
    assert groups == [1] * 5


def test_a_step_with_state_takes_single_records(tmp_path, session, groups):
    count = tf.Variable(0).assign_add(1)
    found, _ = drained(session, tf.train.batch([lines(tmp_path, [range(30)]).value, count], 30))
    assert found[0][1].tolist() == list(range(1, 31)) and not groups
