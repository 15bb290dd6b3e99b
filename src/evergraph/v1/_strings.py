"""Strings, and records made of them."""

from evergraph.ops import (
    FixedLenFeature,
    FixedLenSequenceFeature,
    SparseFeature,
    VarLenFeature,
    as_string,
    decode_base64,
    decode_csv,
    decode_json_example,
    encode_base64,
    parse_example,
    parse_single_example,
    parse_single_sequence_example,
    parse_tensor,
    reduce_join,
    regex_replace,
    serialize_tensor,
    string_join,
    string_strip,
    string_to_hash_bucket,
    string_to_hash_bucket_fast,
    string_to_hash_bucket_strong,
    string_to_number,
    substr,
)
from evergraph.ragged.making import string_split
from evergraph.ragged.tensor import RaggedTensor, RaggedTensorSpec
