"""A vocabulary saved as UTF-16 (PowerShell's >) is read, or refused; it must not silently match
nothing.
"""

import tensorflow as tf

with open("words.txt", "wb") as file:
    file.write("the\r\ncat\r\nmat\r\n".encode("utf-16"))
try:
    column = tf.feature_column.categorical_column_with_vocabulary_file("word", "words.txt")
    hot = tf.feature_column.input_layer(
        {"word": [["the"], ["mat"]]}, [tf.feature_column.indicator_column(column)]
    )
    with tf.Session() as sess:
        sess.run(tf.tables_initializer())
        silent = sess.run(hot).sum() == 0
except (ValueError, tf.errors.OpError):
    silent = False
print("every word silently unknown:", silent)
