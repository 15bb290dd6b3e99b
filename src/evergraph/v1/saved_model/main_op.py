"""tf.saved_model.main_op"""

from evergraph.saving.saved_model.builder import main_op, main_op_with_restore
