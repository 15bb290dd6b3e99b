"""The rows for `tensorflow.python.keras` and `layers`."""

from evergraph.namespaces.internal_paths.common import CONTROL, STATIC, Sources, rows

_CONVOLUTIONS = (
    "evergraph.keras.layers.settings:normalize_data_format=channel_order,normalize_tuple=sizes,"
    "conv_output_length,deconv_output_length"
)
_KERAS = """activations applications applications.densenet applications.imagenet_utils
    applications.inception_resnet_v2 applications.inception_v3 applications.mobilenet
    applications.mobilenet_v2 applications.resnet50 applications.vgg16 applications.vgg19
    applications.xception backend callbacks constraints datasets datasets.boston_housing
    datasets.cifar10 datasets.cifar100 datasets.fashion_mnist datasets.imdb datasets.mnist
    datasets.reuters initializers layers losses metrics models optimizers preprocessing
    preprocessing.image preprocessing.sequence preprocessing.text regularizers utils"""

ROWS: dict[str, Sources] = {
    "python.keras": ("keras",),
    **{f"python.keras.{name}": (f"keras.{name}",) for name in _KERAS.split()},
    **rows(
        "python.keras.layers",
        """advanced_activations convolutional core dense_attention embeddings merge noise
        normalization pooling recurrent wrappers""",
        "keras.layers",
    ),
    **rows(
        "python.keras",
        """engine engine.base_layer engine.input_layer engine.input_spec engine.network
        engine.sequential engine.training""",
        "keras.layers",
        "keras.models",
        "keras.models:Network=Model",
    ),
    "python.keras.saving": ("keras.models",),
    **rows("python.keras.utils", "data_utils generic_utils layer_utils np_utils", "keras.utils"),
    **rows(
        "python.keras.optimizer_v2",
        "adadelta adagrad adam adamax ftrl gradient_descent nadam optimizer_v2 rmsprop",
        "keras.optimizers",
        "keras.optimizers:OptimizerV2=Optimizer",
    ),
    **rows(
        "python.layers",
        "base convolutional core layers normalization pooling",
        "layers",
        "layers:_Layer=Layer,Convolution1D=Conv1D,Convolution2D=Conv2D,Convolution3D=Conv3D,"
        "Convolution2DTranspose=Conv2DTranspose,Convolution3DTranspose=Conv3DTranspose,"
        "SeparableConvolution2D=SeparableConv2D,BatchNorm=BatchNormalization,batch_norm=batch_normalization",
    ),
    "python.layers.utils": (
        "evergraph.ops.static:constant_value",
        "contrib.layers.utils",
        CONTROL,
        STATIC,
        _CONVOLUTIONS,
    ),
    "python.keras.utils.conv_utils": (_CONVOLUTIONS,),
}
