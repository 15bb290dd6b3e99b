"""tf.contrib.learn.preprocessing"""

from evergraph.contrib.learn.preprocessing import (
    TOKENIZER_RE,
    ByteProcessor,
    CategoricalProcessor,
    CategoricalVocabulary,
    VocabularyProcessor,
    tokenizer,
)
