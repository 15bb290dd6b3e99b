# reference: none
"""After Ctrl-C in a training loop, another thread can still use the variables."""

import os
import signal
import sys
import threading

import tensorflow as tf

variables = [tf.Variable([1.0, 2.0]) for _ in range(8)]
train = tf.train.AdamOptimizer().minimize(tf.add_n([tf.nn.l2_loss(v) for v in variables]))
sess = tf.Session()
sess.run(tf.global_variables_initializer())
for _ in range(30):
    sess.run(train)
signal.signal(signal.SIGALRM, signal.default_int_handler)
stuck = False
for attempt in range(300):
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.002 + attempt * 1e-5)
        for _ in range(2000):
            sess.run(train)
        signal.setitimer(signal.ITIMER_REAL, 0)
    except KeyboardInterrupt:
        pass
    other = threading.Thread(target=sess.run, args=(train,))
    other.start()
    other.join(8)
    if other.is_alive():
        stuck = True
        break
print("another thread is stuck:", stuck)
sys.stdout.flush()
os._exit(0)
