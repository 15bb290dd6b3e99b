"""tf.train"""

from evergraph.train.global_step import (
    assert_global_step,
    create_global_step,
    get_global_step,
    get_or_create_global_step,
    global_step,
)
from evergraph.v1.train._saving import *
