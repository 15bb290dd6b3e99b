"""The functions of tf.keras.backend that are an op under Keras's own keywords."""

from evergraph import ops
from evergraph.base.old_signatures import also_called

gather = also_called(ops.gather, reference="params")
max = also_called(ops.reduce_max, x="input_tensor")
min = also_called(ops.reduce_min, x="input_tensor")
ones_like = also_called(ops.ones_like, x="tensor")
pow = also_called(ops.pow, a="y")
prod = also_called(ops.reduce_prod, x="input_tensor")
reshape = also_called(ops.reshape, x="tensor")
shape = also_called(ops.shape, x="input")
softplus = also_called(ops.softplus, x="features")
softsign = also_called(ops.softsign, x="features")
stack = also_called(ops.stack, x="values")
sum = also_called(ops.reduce_sum, x="input_tensor")
transpose = also_called(ops.transpose, x="a")
update = also_called(ops.assign, x="ref", new_x="value")
update_add = also_called(ops.assign_add, x="ref", increment="value")
update_sub = also_called(ops.assign_sub, x="ref", decrement="value")
zeros_like = also_called(ops.zeros_like, x="tensor")
