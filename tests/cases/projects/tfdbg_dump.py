"""tfdbg, without its terminal: dump a run and find the first tensor with a NaN."""

import glob
import tensorflow as tf
from tensorflow.python import debug as tf_debug

x = tf.placeholder(tf.float32, [2])
loss = tf.reduce_sum(tf.log(x, name="culprit") * 2)
tf_debug.DumpingDebugWrapperSession(tf.Session(), "dumps").run(loss, {x: [1.0, -1.0]})
print(tf_debug.DebugDumpDir(glob.glob("dumps/run_*")[0]).find(tf_debug.has_inf_or_nan)[0].node_name)
