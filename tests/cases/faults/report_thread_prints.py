"""Workers and actors log from threads, where NumPy's scalars must print as they do in the
main one.
"""

import threading

import tensorflow as tf

session = tf.Session()
values = [tf.constant(3), tf.constant(0.5)]


def log():
    print(session.run(values))


log()
worker = threading.Thread(target=log)
worker.start()
worker.join()
