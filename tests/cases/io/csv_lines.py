"""TextLineReader skips each file's header; decode_csv takes types from its defaults and understands
quotes.
"""

import tensorflow as tf

with open("table.csv", "w") as file:
    file.write('id,score,name\n1,0.5,ann\n2,,"lee, b"\r\n3,-1e2,\n4, 7 ,"say ""hi"""')

files = tf.train.string_input_producer(["table.csv"], num_epochs=1)
key, line = tf.TextLineReader(skip_header_lines=1).read(files)
defaults = [tf.constant([], tf.int64), [9.5], ["nobody"]]
fields = tf.decode_csv(line, defaults)
print([field.dtype.name for field in fields])
with tf.train.MonitoredSession() as sess:
    while not sess.should_stop():
        where, (number, score, name) = sess.run([key, fields])
        print(where, int(number), float(score), name)

with tf.Graph().as_default(), tf.Session() as sess:
    lines = tf.placeholder(tf.string, [None])
    columns = tf.decode_csv(lines, [tf.constant([], tf.int32), [0.0]], field_delim="\t")
    print([column.tolist() for column in sess.run(columns, {lines: ["1\t2", "3\t"]})])
    for bad in ["\t2", "1\t2\t3", "1.5\t2"]:
        try:
            sess.run(columns, {lines: [bad]})
        except tf.errors.InvalidArgumentError:
            print(repr(bad), "InvalidArgumentError")
