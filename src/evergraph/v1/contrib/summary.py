"""tf.contrib.summary"""

from evergraph.contrib.summary import (
    SummaryWriter,
    SummaryWriter as create_file_writer,
    SummaryWriter as create_summary_file_writer,
    all_summary_ops,
    always_record_summaries,
    audio,
    flush,
    graph,
    histogram,
    image,
    initialize,
    never_record_summaries,
    record_summaries_every_n_global_steps,
    scalar,
    should_record_summaries,
    summary_writer_initializer_op,
)
