import pytest

import evergraph.v1 as tf

training = tf.contrib.training


def test_variables_go_round_the_servers_and_other_ops_to_the_worker():
    cluster = tf.train.ClusterSpec({"ps": ["a:1", "b:1"], "worker": ["c:1"]})
    with tf.device(tf.train.replica_device_setter(cluster=cluster)):
        first = tf.Variable(1.0)
        with tf.device("/job:worker/task:0"):
            own = tf.Variable(1.0)
        with tf.device("/gpu:0"):
            second = tf.Variable(1.0)
        items = [first, own, second, first + second, first.assign(2)]
    assert [each.device for each in items] == [
        "/job:ps/task:0",
        "/job:worker/task:0",
        "/job:ps/task:1/device:GPU:0",
        "/job:worker",
        "/job:ps/task:0",
    ]
    assert tf.train.replica_device_setter(cluster={"worker": ["c:1"]}) is None


def test_greedy_balancing_follows_bytes():
    greedy = training.GreedyLoadBalancingStrategy(2, training.byte_size_load_fn)
    with tf.device(tf.train.replica_device_setter(2, ps_strategy=greedy)):
        made = [tf.Variable(tf.zeros([size])) for size in (9, 2, 2, 8, 1)]
    assert [each.device[-1] for each in made] == list("01110")


def test_random_strategy_chooses_as_tensorflow_did():
    choose = training.RandomStrategy(5, seed=3)
    assert [choose(tf.Variable(0).op) for _ in range(2)] == [2, 1]


def test_cluster_spec_with_sparse_tasks():
    jobs = {"worker": ["a:1"], "ps": {2: "b:1"}}
    cluster = tf.train.ClusterSpec(jobs)
    assert cluster.as_dict() == jobs
    assert cluster.job_tasks("ps") == [None, None, "b:1"]
    assert tf.train.ClusterSpec(cluster.as_cluster_def()) == cluster
    with pytest.raises(ValueError, match="Did you mean worker"):
        cluster.num_tasks("workers")
