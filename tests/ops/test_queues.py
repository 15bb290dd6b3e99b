import threading

import numpy as np
import pytest

import evergraph.v1 as tf


def test_a_closed_queue_gives_what_it_holds_and_then_ends(session):
    queue = tf.FIFOQueue(10, tf.int32, shapes=[()])
    session.run(queue.enqueue_many([[1, 2, 3, 4, 5]]))
    session.run(queue.close())
    assert session.run(queue.is_closed())
    with pytest.raises(tf.errors.CancelledError, match="is closed"):
        session.run(queue.enqueue(6))
    assert session.run(queue.dequeue_many(3)).tolist() == [1, 2, 3]
    with pytest.raises(tf.errors.OutOfRangeError, match=r"requested 3, current size 2"):
        session.run(queue.dequeue_many(3))
    assert session.run(queue.dequeue_up_to(3)).tolist() == [4, 5]
    with pytest.raises(tf.errors.OutOfRangeError):
        session.run(queue.dequeue_up_to(3))


def test_named_components_and_static_shapes(session):
    queue = tf.FIFOQueue(4, [tf.string, tf.float32], [(), (2,)], names=["word", "point"])
    session.run(queue.enqueue({"word": "a", "point": [1, 2]}))
    assert queue.dequeue_up_to(3)["point"].shape.as_list() == [None, 2]
    assert queue.dequeue_many(3)["point"].shape.as_list() == [3, 2]
    found = session.run(queue.dequeue())
    assert (found["word"], found["point"].tolist()) == (b"a", [1, 2])
    with pytest.raises(ValueError):
        queue.enqueue(["a", [1, 2]])
    with pytest.raises(ValueError):
        queue.enqueue({"word": "a", "point": [1, 2, 3]})


def test_a_fed_element_is_checked_and_copied(session):
    queue, fed = tf.FIFOQueue(4, tf.float32, [(2,)]), tf.placeholder(tf.float32)
    with pytest.raises(tf.errors.InvalidArgumentError, match="Shape mismatch"):
        session.run(queue.enqueue(fed), {fed: [1, 2, 3]})
    session.run(queue.enqueue(fed), {fed: np.ones(2, np.float32)})
    assert session.run([queue.dequeue_many(0), queue.size()])[0].shape == (0, 2)
    assert session.run(queue.dequeue()).tolist() == [1, 1]


def test_a_batch_larger_than_the_capacity_passes_through(session):
    queue = tf.FIFOQueue(2, tf.int32, [()])
    thread = threading.Thread(target=session.run, args=[queue.enqueue_many([list(range(9))])])
    taken = queue.dequeue_many(9)
    thread.start()
    assert session.run(taken).tolist() == list(range(9))
    thread.join()


def test_waiting_ends_at_a_deadline_and_at_a_cancelling_close(session):
    queue = tf.FIFOQueue(1, tf.int32)
    put, cancel, failures = queue.enqueue(1), queue.close(cancel_pending_enqueues=True), []
    with pytest.raises(tf.errors.DeadlineExceededError):
        session.run(queue.dequeue(), options=tf.RunOptions(timeout_in_ms=20))

    def overfill():
        try:
            session.run(put)
        except tf.errors.OpError as error:
            failures.append(type(error))

    session.run(put)
    thread = threading.Thread(target=overfill)
    thread.start()
    session.run(cancel)
    thread.join()
    assert failures == [tf.errors.CancelledError]


def test_padding(session):
    queue = tf.PaddingFIFOQueue(4, [tf.int32, tf.string], [[None], [None]])
    session.run(queue.enqueue([[1], ["a", "b"]]))
    session.run(queue.enqueue([[2, 3], ["c"]]))
    numbers, words = session.run(queue.dequeue_many(2))
    assert (numbers.tolist(), words.tolist()) == ([[1, 0], [2, 3]], [[b"a", b"b"], [b"c", b""]])


def test_priorities(session):
    queue = tf.PriorityQueue(5, [tf.string], [()])
    session.run(queue.enqueue_many([np.int64([3, -1, 2]), ["c", "a", "b"]]))
    assert session.run(queue.dequeue_many(3))[1].tolist() == [b"a", b"b", b"c"]


def test_a_shuffling_queue_keeps_its_minimum_until_closed(session):
    queue = tf.RandomShuffleQueue(50, 30, tf.int32, [()], seed=1)
    session.run(queue.enqueue_many([list(range(40))]))
    first = session.run(queue.dequeue_many(10)).tolist()
    with pytest.raises(tf.errors.DeadlineExceededError):
        session.run(queue.dequeue(), options=tf.RunOptions(timeout_in_ms=20))
    session.run(queue.close())
    everything = first + session.run(queue.dequeue_many(30)).tolist()
    assert everything != sorted(everything) == list(range(40))


def test_choosing_a_queue_and_sharing_one(session):
    queues = [tf.FIFOQueue(2, tf.int32, shared_name=name) for name in "ab"]
    index = tf.placeholder(tf.int32, [])
    session.run(tf.QueueBase.from_list(index, queues).enqueue(7), {index: 1})
    assert session.run(tf.FIFOQueue(2, tf.int32, shared_name="b").dequeue()) == 7


def test_a_staging_area(session):
    area = tf.contrib.staging.StagingArea([tf.int32], [[]])
    session.run(area.put([3]))
    assert session.run(area.size()) == 1
    assert session.run(area.get()) == [3]


def read_all(session, reader, paths, count=None):
    queue = tf.FIFOQueue(9, tf.string, [()])
    session.run(queue.enqueue_many([[str(path) for path in paths]]))
    session.run(queue.close())
    read, found = reader.read(queue) if count is None else reader.read_up_to(queue, count), []
    with pytest.raises(tf.errors.OutOfRangeError):
        while True:
            keys, values = session.run(read)
            found.append((np.array(keys, object).tolist(), np.array(values, object).tolist()))
    return found


def test_lines(session, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a").write_bytes(b"head\r\none\r\n\ntwo")
    (tmp_path / "b").write_bytes(b"head\nthree\n")
    reader = tf.TextLineReader(skip_header_lines=1)
    found = read_all(session, reader, "ab")
    assert found == [(b"a:2", b"one"), (b"a:3", b""), (b"a:4", b"two"), (b"b:2", b"three")]
    counts = reader.num_records_produced(), reader.num_work_units_completed()
    assert session.run(counts) == (4, 2)
    batches = [values for _, values in read_all(session, tf.TextLineReader(), "ab", 3)]
    assert batches == [[b"head", b"one", b""], [b"two"], [b"head", b"three"]]


def test_fixed_records_and_whole_files(session, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a").write_bytes(b"<abcde>")
    hopping = tf.FixedLengthRecordReader(3, header_bytes=1, footer_bytes=1, hop_bytes=2)
    assert read_all(session, hopping, "a") == [(b"a:0", b"abc"), (b"a:1", b"cde")]
    assert read_all(session, tf.WholeFileReader(), "a") == [(b"a", b"<abcde>")]
    assert read_all(session, tf.IdentityReader(), "a") == [(b"a", b"a")]
    with pytest.raises(tf.errors.NotFoundError):
        read_all(session, tf.WholeFileReader(), "b")


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
def test_records(session, tmp_path, monkeypatch, compression):
    monkeypatch.chdir(tmp_path)
    options = tf.python_io.TFRecordOptions(compression)
    with tf.python_io.TFRecordWriter("a", options) as writer:
        writer.write(b"one\0")
        writer.write(b"two")
    found = read_all(session, tf.TFRecordReader(options=options), "a")
    assert found == [(b"a:0", b"one\0"), (b"a:20", b"two")]
