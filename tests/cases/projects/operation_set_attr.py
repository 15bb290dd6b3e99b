"""hub.Module rewrites colocation with this when a module is applied."""

import tensorflow as tf

op = tf.identity(1.0).op
op._set_attr("_class", tf.AttrValue(list=tf.AttrValue.ListValue(s=[b"loc:@Const"])))
print(op.colocation_groups())
