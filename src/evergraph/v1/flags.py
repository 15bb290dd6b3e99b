"""`tf.flags`."""

from absl.flags import *

from evergraph.base.flags import (  # type: ignore[no-redef]
    FLAGS,
    DEFINE_bool,
    DEFINE_boolean,
    DEFINE_float,
    DEFINE_integer,
    DEFINE_string,
)
