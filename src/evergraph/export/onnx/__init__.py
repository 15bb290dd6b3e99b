"""Writes a Program as ONNX, by running its PyTorch expressions on stand-ins for tensors."""
