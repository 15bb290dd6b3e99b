"""tf.keras.preprocessing.sequence"""

from keras_preprocessing.sequence import TimeseriesGenerator, make_sampling_table, skipgrams

from evergraph.keras.sequences import pad_sequences
