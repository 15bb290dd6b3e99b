"""From ids to embeddings."""

from typing import Any

from evergraph import ops
from evergraph.contrib.framework.variables import model_variable
from evergraph.contrib.layers.plain import dense_to_sparse
from evergraph.graph import SparseTensor, Tensor, convert_to_tensor, name_scope
from evergraph.variables import variable_scope


def embedding_lookup_unique(
    params: Any, ids: Any, partition_strategy: str = "mod", name: Any = None
) -> Tensor:
    with name_scope(name, "EmbeddingLookupUnique", [params, ids]):
        ids = convert_to_tensor(ids)
        distinct, places = ops.unique(ops.reshape(ids, [-1]))
        rows = ops.embedding_lookup(params, distinct, partition_strategy)
        places = ops.reshape(places, ops.shape(ids))
        places.set_shape(ids.shape)
        return ops.gather(rows, places)


def embed_sequence(
    ids: Any, vocab_size: Any = None, embed_dim: Any = None, unique: bool = False,
    initializer: Any = None, regularizer: Any = None, trainable: Any = True, scope: Any = None,
    reuse: Any = None,
) -> Tensor:  # fmt: skip
    if not (reuse or (vocab_size and embed_dim)):
        raise ValueError(
            "Must specify vocab size and embedding dimension when not reusing. "
            f"Got vocab_size={vocab_size} and embed_dim={embed_dim}"
        )
    with variable_scope(scope, "EmbedSequence", [ids], reuse=reuse):
        table = model_variable(
            "embeddings", shape=[vocab_size, embed_dim], initializer=initializer,
            regularizer=regularizer, trainable=trainable,
        )  # fmt: skip
        return embedding_lookup_unique(table, ids) if unique else ops.embedding_lookup(table, ids)


def bow_encoder(
    ids: Any, vocab_size: Any, embed_dim: Any, sparse_lookup: bool = True, initializer: Any = None,
    regularizer: Any = None, trainable: Any = True, scope: Any = None, reuse: Any = None,
) -> Tensor:  # fmt: skip
    """The mean embedding of each row. With `sparse_lookup`, id 0 is padding."""
    if not vocab_size or not embed_dim:
        raise ValueError("Must specify vocab size and embedding dimension")
    if isinstance(ids, SparseTensor) and not sparse_lookup:
        raise TypeError(f"ids are expected to be dense Tensor, got: {ids}")
    with variable_scope(scope, "bow_encoder", [ids], reuse=reuse):
        table = model_variable(
            "embeddings", shape=[vocab_size, embed_dim], initializer=initializer,
            regularizer=regularizer, trainable=trainable,
        )  # fmt: skip
        if not sparse_lookup:
            return ops.reduce_mean(ops.embedding_lookup(table, ids), 1)
        ids = ids if isinstance(ids, SparseTensor) else dense_to_sparse(ids)
        return ops.safe_embedding_lookup_sparse([table], ids, combiner="mean", default_id=0)
