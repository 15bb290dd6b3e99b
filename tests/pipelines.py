"""Reading datasets in tests."""

import numpy as np

import evergraph.v1 as tf


def plain(value):
    """Lists in place of arrays, so that whole elements compare with ==."""
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, tuple):
        return tuple(map(plain, value))
    return np.asarray(value).tolist()


def drain(session, fetches, feed=None):
    """Every remaining element, with the class of each error in its place."""
    found = []
    while len(found) < 1000:
        try:
            found.append(plain(session.run(fetches, feed)))
        except tf.errors.OutOfRangeError:
            return found
        except tf.errors.OpError as error:
            found.append(type(error))
    raise AssertionError("the dataset does not end")


def elements(dataset):
    iterator = dataset.make_initializable_iterator()
    following = iterator.get_next()
    with tf.Session() as session:
        session.run([tf.global_variables_initializer(), tf.tables_initializer()])
        session.run(iterator.initializer)
        return drain(session, following)


def example(**features):
    made = tf.train.Example()
    for key, values in features.items():
        kind = {bytes: "bytes_list", float: "float_list"}.get(type(values[0]), "int64_list")
        getattr(made.features.feature[key], kind).value.extend(values)
    return made.SerializeToString()
