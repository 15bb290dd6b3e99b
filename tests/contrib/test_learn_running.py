import evergraph.v1 as tf

learn = tf.contrib.learn


def test_run_n_starts_variables_and_queues():
    taken = tf.train.range_input_producer(2, num_epochs=5, shuffle=False).dequeue()
    assert learn.run_n({"a": taken + tf.Variable(10)}, n=3) == [{"a": 10}, {"a": 11}, {"a": 10}]


def test_infer_restores_a_checkpoint(tmp_path):
    v, x = tf.Variable(1), tf.placeholder(tf.int32)
    with tf.Session() as session:
        session.run(v.assign(7))
        path = tf.train.Saver().save(session, str(tmp_path / "model"))
    assert learn.infer(path, {"y": v * x}, {x: 2}) == {"y": 14}
    assert learn.run_feeds({"y": v * x}, [{x: 2}, {x: 3}]) == [{"y": 2}, {"y": 3}]


def test_an_export_strategy_hands_on_its_stripping():
    def export(estimator, path, strip_default_attrs=None):
        return strip_default_attrs

    assert tf.contrib.learn.ExportStrategy("a", export, True).export(None, "path") is True
