"""Text is split into a SparseTensor, looked up in tables made from a file or tensors, hashed and
joined again.
"""

import tensorflow as tf

with open("vocab.txt", "w") as file:
    file.write("the\ncat\nsat\n")
words = tf.string_split(["the cat  sat", "", "a dog sat"])
to_id = tf.contrib.lookup.index_table_from_file("vocab.txt", num_oov_buckets=5)
to_word = tf.contrib.lookup.index_to_string_table_from_file("vocab.txt")
prices = tf.contrib.lookup.HashTable(
    tf.contrib.lookup.KeyValueTensorInitializer(["cat", "dog"], [1.5, 2.5]), -1.0
)
ids = tf.sparse_tensor_to_dense(to_id.lookup(words), -1)
with tf.Session() as sess:
    print([part.tolist() for part in sess.run(words)])
    try:
        sess.run(ids)
    except tf.errors.FailedPreconditionError:
        print("FailedPreconditionError")
    sess.run(tf.tables_initializer())
    print(ids.dtype.name, sess.run(ids).tolist(), int(sess.run(to_id.size())))
    for y in [
        tf.reduce_join(to_word.lookup(ids), 1, separator=" "),
        prices.lookup(words.values),
        tf.string_to_hash_bucket_fast(words.values, 1000),
        tf.string_join([["a", "b"], tf.as_string([1, 20], width=3, fill="0")], "-"),
        tf.as_string([0.5, 2.0]),
        tf.string_to_number(["1.5", "-2e1"]),
        tf.substr(["hello", "world"], 1, 3),
        tf.regex_replace(["a1b22"], "[0-9]+", "#"),
    ]:
        print(sess.run(y).tolist())
