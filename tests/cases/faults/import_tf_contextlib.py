"""tf_slim and Sonnet import this."""

from tensorflow.python.util import tf_contextlib


@tf_contextlib.contextmanager
def scope():
    yield 1


with scope() as value:
    print(value)
