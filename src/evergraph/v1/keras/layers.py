"""tf.keras.layers."""

from evergraph.keras.layers.activation import (
    ELU,
    Activation,
    LeakyReLU,
    PReLU,
    ReLU,
    Softmax,
    ThresholdedReLU,
)
from evergraph.keras.layers.convolutional import (
    Conv1D,
    Conv1D as Convolution1D,
    Conv2D,
    Conv2D as Convolution2D,
    Conv2DTranspose,
    Conv2DTranspose as Convolution2DTranspose,
    Conv3D,
    Conv3D as Convolution3D,
    Conv3DTranspose,
    Conv3DTranspose as Convolution3DTranspose,
    DepthwiseConv2D,
    SeparableConv1D,
    SeparableConv1D as SeparableConvolution1D,
    SeparableConv2D,
    SeparableConv2D as SeparableConvolution2D,
)
from evergraph.keras.layers.core import (
    ActivityRegularization,
    AlphaDropout,
    Dense,
    Dropout,
    Embedding,
    GaussianDropout,
    GaussianNoise,
    Lambda,
    Masking,
    SpatialDropout1D,
    SpatialDropout2D,
    SpatialDropout3D,
)
from evergraph.keras.layers.input_spec import InputSpec
from evergraph.keras.layers.keras_layer import KerasLayer as Layer
from evergraph.keras.layers.local import LocallyConnected1D, LocallyConnected2D
from evergraph.keras.layers.merging import (
    Add,
    AdditiveAttention,
    Attention,
    Average,
    Concatenate,
    Dot,
    Maximum,
    Minimum,
    Multiply,
    Subtract,
    add,
    average,
    concatenate,
    dot,
    maximum,
    minimum,
    multiply,
    subtract,
)
from evergraph.keras.layers.normalization import BatchNormalization, LayerNormalization
from evergraph.keras.layers.pooling import (
    AveragePooling1D,
    AveragePooling1D as AvgPool1D,
    AveragePooling2D,
    AveragePooling2D as AvgPool2D,
    AveragePooling3D,
    AveragePooling3D as AvgPool3D,
    GlobalAveragePooling1D,
    GlobalAveragePooling1D as GlobalAvgPool1D,
    GlobalAveragePooling2D,
    GlobalAveragePooling2D as GlobalAvgPool2D,
    GlobalAveragePooling3D,
    GlobalAveragePooling3D as GlobalAvgPool3D,
    GlobalMaxPooling1D,
    GlobalMaxPooling1D as GlobalMaxPool1D,
    GlobalMaxPooling2D,
    GlobalMaxPooling2D as GlobalMaxPool2D,
    GlobalMaxPooling3D,
    GlobalMaxPooling3D as GlobalMaxPool3D,
    MaxPooling1D,
    MaxPooling1D as MaxPool1D,
    MaxPooling2D,
    MaxPooling2D as MaxPool2D,
    MaxPooling3D,
    MaxPooling3D as MaxPool3D,
)
from evergraph.keras.layers.recurrent import (
    GRU,
    LSTM,
    RNN,
    Bidirectional,
    SimpleRNN,
    TimeDistributed,
    Wrapper,
)
from evergraph.keras.layers.recurrent_cells import (
    AbstractRNNCell,
    GRUCell,
    LSTMCell,
    SimpleRNNCell,
    StackedRNNCells,
)
from evergraph.keras.layers.recurrent_variants import ConvLSTM2D, CuDNNGRU, CuDNNLSTM
from evergraph.keras.layers.reshaping import (
    Cropping1D,
    Cropping2D,
    Cropping3D,
    Flatten,
    Permute,
    RepeatVector,
    Reshape,
    UpSampling1D,
    UpSampling2D,
    UpSampling3D,
    ZeroPadding1D,
    ZeroPadding2D,
    ZeroPadding3D,
)
from evergraph.keras.lookup import serialize
from evergraph.keras.models.configs import model_from_config as deserialize
from evergraph.keras.models.topology import Input, InputLayer
from evergraph.nn.columns.layers import DenseFeatures
