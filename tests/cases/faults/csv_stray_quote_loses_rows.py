"""An inch mark in one row spoils that row only; ignore_errors keeps every other."""

import tensorflow as tf

with open("parts.csv", "w") as file:
    file.write('bolt,1\n5" disk,2\nnut,3\nwasher,4\n7" disk,5\nscrew,6\n3" nail,7\nhook,8\npin,9\n')
rows = tf.data.experimental.CsvDataset("parts.csv", [[""], [0]])
rows = rows.apply(tf.data.experimental.ignore_errors()).batch(100)
with tf.Session() as sess:
    print(sess.run(rows.make_one_shot_iterator().get_next())[1].tolist())
