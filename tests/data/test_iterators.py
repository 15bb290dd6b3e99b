import threading
import time

import numpy as np
import pytest
from pipelines import drain, elements

import evergraph.v1 as tf

Dataset, numbers, more = tf.data.Dataset, tf.data.Dataset.range, tf.data.experimental


def pipeline_threads():
    return [each for each in threading.enumerate() if each.name == "tf.data" and each.is_alive()]


def eventually(holds):
    deadline = time.monotonic() + 20
    while not holds() and time.monotonic() < deadline:
        time.sleep(0.01)
    return holds()


def test_initializable(session):
    rows = tf.placeholder(tf.int32, [None])
    iterator = Dataset.from_tensor_slices(rows).make_initializable_iterator()
    following = iterator.get_next()
    with pytest.raises(tf.errors.FailedPreconditionError, match=r"iterator\.initializer"):
        session.run(following)
    fed = np.array([1, 2], np.int32)
    session.run(iterator.initializer, {rows: fed})
    fed[:] = 0
    assert drain(session, following) == [1, 2]


def test_reinitializable(session):
    iterator = tf.data.Iterator.from_structure(tf.int64, [])
    following = iterator.get_next()
    for start in (0, 5):
        session.run(iterator.make_initializer(numbers(start, start + 3).prefetch(1)))
        assert session.run(following) == start
    with pytest.raises(TypeError, match="Expected output shapes"):
        iterator.make_initializer(numbers(3).batch(2))


def test_feedable(session):
    handle = tf.placeholder(tf.string, [])
    following = tf.data.Iterator.from_string_handle(handle, tf.int64).get_next()
    a, b = session.run([numbers(n, 4).make_one_shot_iterator().string_handle() for n in (0, 2)])
    assert [session.run(following, {handle: each}) for each in (a, b, a, b)] == [0, 2, 1, 3]
    with pytest.raises(tf.errors.InvalidArgumentError, match="string_handle"):
        session.run(following, {handle: "other"})


def test_a_one_shot_iterator_needs_a_self_contained_dataset():
    for limit in (tf.placeholder(tf.int64, []), tf.Variable(np.int64(3))):
        with pytest.raises(ValueError, match="make_initializable_iterator"):
            numbers(limit).make_one_shot_iterator()


def test_optional(session):
    optional = more.get_next_as_optional(numbers(7, 8).make_one_shot_iterator())
    assert session.run([optional.has_value(), optional.get_value()]) == [True, 7]
    assert not session.run(optional.has_value())


def test_seeded_functions_start_again_with_each_initialization(session):
    dataset = numbers(3).map(lambda _: tf.random_uniform([], 0, 100, tf.int32, seed=1)).repeat(2)
    iterator = dataset.make_initializable_iterator()
    for _ in range(2):
        session.run(iterator.initializer)
        assert drain(session, iterator.get_next()) == [27, 77, 38, 40, 31, 93]


def test_a_saved_iterator_goes_on_where_it_was(tmp_path):
    iterator = numbers(20).shuffle(9).repeat(2).batch(3).prefetch(2).make_one_shot_iterator()
    following = iterator.get_next()
    saver = tf.train.Saver([more.make_saveable_from_iterator(iterator)])
    with tf.Session() as session:
        for _ in range(4):
            session.run(following)
        path = saver.save(session, str(tmp_path / "place"))
        rest = drain(session, following)
    with tf.Session() as session:
        saver.restore(session, path)
        assert drain(session, following) == rest
    assert len(rest) == 10


def test_prefetch_works_ahead_and_its_threads_end_with_the_session():
    made = []
    source = Dataset.from_generator(lambda: (made.append(n) or n for n in range(99)), tf.int32)
    with tf.Session() as session:
        assert session.run(source.prefetch(3).make_one_shot_iterator().get_next()) == 0
        assert eventually(lambda: len(made) == 4)
    assert eventually(lambda: not pipeline_threads())
    assert len(made) == 4


def test_parallel_calls_overlap_and_keep_their_order():
    meeting = threading.Barrier(3, timeout=20)

    def meet(n):
        meeting.wait()
        return n

    assert elements(numbers(6).map(lambda n: tf.py_func(meet, [n], tf.int64), 3)) == [*range(6)]


def test_readers_on_several_threads_share_the_elements(session):
    following, found = numbers(300).shuffle(7).prefetch(5).make_one_shot_iterator().get_next(), []
    threads = [
        threading.Thread(target=lambda: found.extend(drain(session, following))) for _ in range(3)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(found) == [*range(300)]


@pytest.mark.parametrize("ahead", [0, 1])
def test_a_search_without_end_obeys_the_timeout(session, ahead):
    never = more.Counter().filter(lambda n: n < 0).prefetch(ahead).make_one_shot_iterator()
    with pytest.raises(tf.errors.DeadlineExceededError):
        session.run(never.get_next(), options=tf.RunOptions(timeout_in_ms=50))


def test_errors_name_the_line_of_the_stage(session):
    uneven = numbers(3).map(tf.range)
    batches = uneven.batch(3)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"(?s)padded_batch.*uneven\.batch"):
        session.run(batches.make_one_shot_iterator().get_next())


def test_a_long_prefetch_buffer_is_not_filled_at_once(session):
    made = []
    source = Dataset.from_generator(lambda: (made.append(n) or n for n in range(9999)), tf.int32)
    session.run(source.prefetch(5000).make_one_shot_iterator().get_next())
    assert eventually(lambda: not pipeline_threads())
    assert 64 <= len(made) <= 65


def test_one_shot_iterators_made_inside_a_cond(session):
    def counting(step):
        factor = tf.constant(step, tf.int64)
        dataset = numbers(9).map(lambda n: n * factor)
        return dataset.make_one_shot_iterator().get_next()

    first = tf.placeholder(tf.bool, [])
    chosen = tf.cond(first, lambda: counting(1), lambda: counting(10))
    assert [session.run(chosen, {first: each}) for each in (1, 0, 1, 1, 0)] == [0, 0, 1, 2, 10]
