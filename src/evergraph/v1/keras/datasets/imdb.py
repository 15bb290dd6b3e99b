"""tf.keras.datasets.imdb"""

from evergraph.keras.datasets import imdb as load_data, imdb_word_index as get_word_index
