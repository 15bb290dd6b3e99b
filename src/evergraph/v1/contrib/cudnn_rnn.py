"""tf.contrib.cudnn_rnn."""

from evergraph.contrib.rnn.cudnn import (
    CudnnCompatibleGRUCell,
    CudnnCompatibleLSTMCell,
    CudnnGRU,
    CudnnLSTM,
    CudnnRNNRelu,
    CudnnRNNTanh,
)
