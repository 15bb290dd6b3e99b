# reference: none
"""ModelAverageOptimizer built under the device setter gives model_average's result.

TensorFlow 1.15 puts local_step on the parameter server here, where the workers share it and
deadlock.
"""

import tensorflow as tf
from local_cluster import LocalCluster, hear, main, say, wait_until


def worker(server, cluster, index):
    device = "/job:worker/task:%d" % index
    getter = tf.contrib.opt.ModelAverageCustomGetter(worker_device=device)
    with tf.device(tf.train.replica_device_setter(cluster=cluster, worker_device=device)):
        step = tf.train.get_or_create_global_step()
        with tf.variable_scope("model", custom_getter=getter):
            w = tf.get_variable("w", initializer=[1.0, 2.0])
        loss = tf.reduce_sum(tf.square(w - 10.0 * index) * (1.0 + index))
        optimizer = tf.contrib.opt.ModelAverageOptimizer(
            tf.train.GradientDescentOptimizer(0.1),
            num_worker=2,
            is_chief=index == 0,
            ma_custom_getter=getter,
            interval_steps=3,
        )
        train = optimizer.minimize(loss, global_step=step, var_list=[w])
        hook = optimizer.make_session_run_hook()
    with tf.train.MonitoredTrainingSession(server.target, index == 0, hooks=[hook]) as session:
        for _ in range(7):
            session.run(train)
        say(w.device, session.run(w).tolist())
        wait_until(lambda: False)


def driver():
    with LocalCluster(ps=1, worker=2) as cluster:
        cluster.start("ps", 0)
        for task in [cluster.start("worker", index) for index in range(2)]:
            say(hear(task))


main(driver, worker)
