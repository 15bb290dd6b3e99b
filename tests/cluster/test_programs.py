"""A whole program under `evergraph launch`, as far as the interpreters' exits."""

from projects import Project

PYTHON_2 = """
    import time
    import tensorflow as tf

    for name in "job_name", "ps_hosts", "worker_hosts":
        tf.app.flags.DEFINE_string(name, "", "")
    tf.app.flags.DEFINE_integer("task_index", 0, "")
    FLAGS = tf.app.flags.FLAGS

    def main(_):
        jobs = {"ps": FLAGS.ps_hosts.split(","), "worker": FLAGS.worker_hosts.split(",")}
        server = tf.train.Server(jobs, FLAGS.job_name, FLAGS.task_index)
        wide = tf.get_variable("wide", initializer=tf.zeros([600000]))
        done = tf.FIFOQueue(1, tf.int32, shared_name="done")
        session = tf.Session(server.target)
        if FLAGS.job_name == "ps":
            session.run(wide.initializer)
            session.run(done.dequeue())
            return
        while len(session.run(tf.report_uninitialized_variables())):
            time.sleep(0.1)
        step = wide.assign_add(tf.ones([600000]))
        print "reached", [session.run(step) for _ in xrange(12)][-1].mean()
        session.run(done.enqueue(0))

    tf.app.run()
"""


def test_a_launched_python_2_program_shares_a_variable_and_exits_cleanly(tmp_path):
    project = Project(tmp_path)
    project.write("train.py", PYTHON_2)
    result = project.evergraph("launch", "train.py")
    assert (result.returncode, result.stdout) == (0, "[worker 0] reached 12.0\n"), result.stderr
    assert all("evergraph: " in line for line in result.stderr.splitlines())
