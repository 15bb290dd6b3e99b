"""`tf.strings`."""

from evergraph.ops import (
    as_string,
    reduce_join,
    regex_full_match,
    regex_replace,
    string_format as format,
    string_join as join,
    string_length as length,
    string_lower as lower,
    string_strip as strip,
    string_to_hash_bucket as to_hash_bucket,
    string_to_hash_bucket_fast as to_hash_bucket_fast,
    string_to_hash_bucket_strong as to_hash_bucket_strong,
    string_to_number as to_number,
    string_upper as upper,
    substr,
    unicode_transcode,
    unsorted_segment_join,
)
from evergraph.ragged.making import (
    bytes_split,
    split,
    unicode_decode,
    unicode_encode,
    unicode_split,
)
