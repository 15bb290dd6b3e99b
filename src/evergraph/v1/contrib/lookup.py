"""`tf.contrib.lookup`."""

from evergraph.data.table_initializers import (
    KeyValueTensorInitializer,
    TableInitializerBase,
    TextFileIdTableInitializer,
    TextFileIndex,
    TextFileInitializer,
    TextFileStringTableInitializer,
)
from evergraph.data.tables import (
    DenseHashTable as MutableDenseHashTable,
    HashTable,
    InitializableLookupTableBase,
    LookupInterface,
    MutableHashTable,
)
from evergraph.data.vocabularies import (
    FastHashSpec,
    HasherSpec,
    IdTableWithHashBuckets,
    StrongHashSpec,
    index_table_from_file,
    index_table_from_tensor,
    index_to_string,
    index_to_string_table_from_file,
    index_to_string_table_from_tensor,
    string_to_index,
    string_to_index_table_from_file,
    string_to_index_table_from_tensor,
)
