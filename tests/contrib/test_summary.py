import evergraph.v1 as tf

summary = tf.contrib.summary


def test_summaries_write_themselves_every_so_many_steps(tmp_path):
    step = tf.train.create_global_step()
    writer = summary.create_file_writer(str(tmp_path))
    with writer.as_default():
        summary.scalar("never", step)
        with summary.record_summaries_every_n_global_steps(2):
            summary.scalar("twice", step * 2)
    with tf.Session() as session:
        for number in range(4):
            step.load(number)
            session.run(summary.all_summary_ops())
    (path,) = tmp_path.iterdir()
    events = tf.train.summary_iterator(str(path))
    found = [(e.step, x.tag, x.simple_value) for e in events for x in e.summary.value]
    assert found == [(0, "twice", 0), (2, "twice", 4)]
