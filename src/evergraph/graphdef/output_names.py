"""The names of outputs, by which a FunctionDef refers to them, where a signature gives none."""

_OP_TYPES = {
    "activations": "Elu LeakyRelu Relu Relu6 Selu Softplus Softsign",
    "average": "AccumulatorTakeGradient",
    "backprops": """EluGrad FakeQuantWithMinMaxArgsGradient LeakyReluGrad Relu6Grad ReluGrad
        SeluGrad SoftplusGrad SoftsignGrad""",
    "band": "MatrixBandPart",
    "bins": "Bincount",
    "components": "QueueDequeueManyV2 QueueDequeueUpToV2 QueueDequeueV2",
    "contents": "EncodeJpeg EncodeJpegVariableQuality EncodePng ReadFile",
    "crops": "CropAndResize",
    "dense": "SparseToDense",
    "diagonal": "DiagPart MatrixDiagPart MatrixDiagPartV2",
    "elem": "StackPopV2",
    "filename": "ShardedFilename ShardedFilespec",
    "filenames": "MatchingFiles",
    "filter_backprop": "Dilation2DBackpropFilter",
    "flow_out": "TensorArrayScatterV3 TensorArraySplitV3 TensorArrayWriteV3",
    "glimpse": "ExtractGlimpse",
    "handle": """ConditionalAccumulator EmptyTensorList FIFOQueueV2 PaddingFIFOQueueV2
        PriorityQueueV2 RandomShuffleQueueV2 SparseConditionalAccumulator StackV2
        TensorListReserve""",
    "image": "DecodeAndCropJpeg DecodeBmp DecodeGif DecodeJpeg DecodePng",
    "image_shape": "ExtractJpegShape",
    "in_backprop": "Dilation2DBackpropInput",
    "index": "Where",
    "is_closed": "QueueIsClosedV2",
    "is_initialized": "IsVariableInitialized",
    "item": "TensorListGetItem",
    "length": "TensorListLength",
    "logsoftmax": "LogSoftmax",
    "merged": "DynamicStitch ParallelDynamicStitch",
    "num_accumulated": "AccumulatorNumAccumulated",
    "offset": "ConcatOffset",
    "out": "Complex Cumprod Cumsum CumulativeLogsumexp HistogramFixedWidth",
    "output_handle": """TensorListFromTensor TensorListPushBack TensorListResize
        TensorListScatterIntoExistingList TensorListSetItem TensorListSplit""",
    "output_ref": "Assign AssignAdd AssignSub StridedSliceAssign",
    "outputs": """DynamicPartition FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars
        FakeQuantWithMinMaxVarsPerChannel""",
    "patches": "ExtractImagePatches ExtractVolumePatches",
    "precision": "InTopK InTopKV2",
    "product": "Cross MatMul SparseMatMul SparseTensorDenseMatMul",
    "r0": "BroadcastArgs",
    "reader_handle": """FixedLengthRecordReaderV2 IdentityReaderV2 TFRecordReaderV2 TextLineReaderV2
        WholeFileReaderV2""",
    "records_produced": "ReaderNumRecordsProducedV2",
    "resized_images": "ResizeArea ResizeBicubic ResizeBilinear ResizeNearestNeighbor",
    "result": "BatchNormWithGlobalNormalization",
    "selected_indices": """NonMaxSuppression NonMaxSuppressionV2 NonMaxSuppressionV3
        NonMaxSuppressionWithOverlaps""",
    "serialized_sparse": "SerializeManySparse SerializeSparse",
    "size": "QueueSizeV2 SetSize StageSize TensorArraySizeV3",
    "softmax": "Softmax",
    "state": "ReaderSerializeStateV2",
    "sum": "AccumulateNV2 AddN",
    "tensor": "Restore RestoreSlice TensorListStack",
    "units_completed": "ReaderNumWorkUnitsCompletedV2",
    "val_grad": "SparseSliceGrad",
    "value": "TensorArrayGatherV3 TensorArrayReadV3",
    "values": "NthElement StagePeek TensorListGather Unstage",
    "y": """Abs Acos Acosh Asin Asinh Atan Atanh BesselI0e BesselI1e Cast Ceil ComplexAbs
        ConjugateTranspose Cos Cosh Digamma Erf Erfc Exp Expm1 Floor Inv Invert InvertPermutation
        IsFinite IsInf IsNan Lgamma Log Log1p LogicalNot Neg OnesLike Reciprocal Rint Round Rsqrt
        Sigmoid Sign Sin Sinh Sqrt Square Tan Tanh Transpose ZerosLike""",
    "z": """Add AddV2 ApproximateEqual Atan2 Betainc BitwiseAnd BitwiseOr BitwiseXor Div DivNoNan
        Equal FloorDiv FloorMod Greater GreaterEqual Igamma IgammaGradA Igammac InvGrad LeftShift
        Less LessEqual LogicalAnd LogicalOr Maximum Minimum Mod Mul MulNoNan NotEqual Polygamma Pow
        RealDiv ReciprocalGrad RightShift RsqrtGrad SigmoidGrad SqrtGrad SquaredDifference Sub
        TanhGrad TruncateDiv TruncateMod Xdivy Xlogy Zeta""",
}
SOLE_OUTPUT_NAMES = {
    op_type: name for name, types in _OP_TYPES.items() for op_type in types.split()
}
