"""`tf.lookup`."""

from evergraph.data.table_initializers import (
    KeyValueTensorInitializer,
    TextFileIndex,
    TextFileInitializer,
)
from evergraph.data.tables import StaticHashTable
from evergraph.data.vocabularies import StaticVocabularyTable
