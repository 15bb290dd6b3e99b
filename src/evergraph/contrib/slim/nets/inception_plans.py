"""The layers of Inception 1, 2 and 3, under the names that published checkpoints use.

A plan maps each end point to a step or to a list of branches. A branch is steps parted by spaces.
A step is a scope name that ends in its window, then `:depth` for a convolution, then any of
`/2` (stride 2), `v` (VALID padding), `=3` (the true window) and `~0.1` (the initial deviation).
Steps joined by `+` read the same input, and their outputs are concatenated.
"""

Plan = dict[str, str | list[str]]


def _v1(a: int, b: int, c: int, d: int, e: int, f: int, second: str = "0b") -> list[str]:
    return [
        f"Conv2d_0a_1x1:{a}",
        f"Conv2d_0a_1x1:{b} Conv2d_0b_3x3:{c}",
        f"Conv2d_0a_1x1:{d} Conv2d_{second}_3x3:{e}",
        f"MaxPool_0a_3x3 Conv2d_0b_1x1:{f}",
    ]


V1: Plan = {
    "Conv2d_1a_7x7": ":64/2",
    "MaxPool_2a_3x3": "/2",
    "Conv2d_2b_1x1": ":64",
    "Conv2d_2c_3x3": ":192",
    "MaxPool_3a_3x3": "/2",
    "Mixed_3b": _v1(64, 96, 128, 16, 32, 32),
    "Mixed_3c": _v1(128, 128, 192, 32, 96, 64),
    "MaxPool_4a_3x3": "/2",
    "Mixed_4b": _v1(192, 96, 208, 16, 48, 64),
    "Mixed_4c": _v1(160, 112, 224, 24, 64, 64),
    "Mixed_4d": _v1(128, 128, 256, 24, 64, 64),
    "Mixed_4e": _v1(112, 144, 288, 32, 64, 64),
    "Mixed_4f": _v1(256, 160, 320, 32, 128, 128),
    "MaxPool_5a_2x2": "/2",
    "Mixed_5b": _v1(256, 160, 320, 32, 128, 128, "0a"),
    "Mixed_5c": _v1(384, 192, 384, 48, 128, 128),
}


def _v2(a: int, b: int, c: int, d: int, e: int, f: int, pool: str = "Avg") -> list[str]:
    return [
        f"Conv2d_0a_1x1:{a}",
        f"Conv2d_0a_1x1:{b}~0.09 Conv2d_0b_3x3:{c}",
        f"Conv2d_0a_1x1:{d}~0.09 Conv2d_0b_3x3:{e} Conv2d_0c_3x3:{e}",
        f"{pool}Pool_0a_3x3 Conv2d_0b_1x1:{f}~0.1",
    ]


def _v2_reduction(a: int, b: int, c: int, d: int) -> list[str]:
    return [
        f"Conv2d_0a_1x1:{a}~0.09 Conv2d_1a_3x3:{b}/2",
        f"Conv2d_0a_1x1:{c}~0.09 Conv2d_0b_3x3:{d} Conv2d_1a_3x3:{d}/2",
        "MaxPool_1a_3x3/2",
    ]


# The first layer, a separable convolution, is not a step.
V2: Plan = {
    "MaxPool_2a_3x3": "/2",
    "Conv2d_2b_1x1": ":64~0.1",
    "Conv2d_2c_3x3": ":192",
    "MaxPool_3a_3x3": "/2",
    "Mixed_3b": _v2(64, 64, 64, 64, 96, 32),
    "Mixed_3c": _v2(64, 64, 96, 64, 96, 64),
    "Mixed_4a": _v2_reduction(128, 160, 64, 96),
    "Mixed_4b": _v2(224, 64, 96, 96, 128, 128),
    "Mixed_4c": _v2(192, 96, 128, 96, 128, 128),
    "Mixed_4d": _v2(160, 128, 160, 128, 160, 96),
    "Mixed_4e": _v2(96, 128, 192, 160, 192, 96),
    "Mixed_5a": _v2_reduction(128, 192, 192, 256),
    "Mixed_5b": _v2(352, 192, 320, 160, 224, 128),
    "Mixed_5c": _v2(352, 192, 320, 192, 224, 128, "Max"),
}


def _v3_35(pooled: int, first: str = "Conv2d_0a", second: str = "Conv2d_0b") -> list[str]:
    return [
        "Conv2d_0a_1x1:64",
        f"{first}_1x1:48 {second}_5x5:64",
        "Conv2d_0a_1x1:64 Conv2d_0b_3x3:96 Conv2d_0c_3x3:96",
        f"AvgPool_0a_3x3 Conv2d_0b_1x1:{pooled}",
    ]


def _v3_17(n: int) -> list[str]:
    return [
        "Conv2d_0a_1x1:192",
        f"Conv2d_0a_1x1:{n} Conv2d_0b_1x7:{n} Conv2d_0c_7x1:192",
        f"Conv2d_0a_1x1:{n} Conv2d_0b_7x1:{n} Conv2d_0c_1x7:{n} Conv2d_0d_7x1:{n} "
        "Conv2d_0e_1x7:192",
        "AvgPool_0a_3x3 Conv2d_0b_1x1:192",
    ]


def _v3_8(tall: str) -> list[str]:
    return [
        "Conv2d_0a_1x1:320",
        f"Conv2d_0a_1x1:384 Conv2d_0b_1x3:384+Conv2d_{tall}_3x1:384",
        "Conv2d_0a_1x1:448 Conv2d_0b_3x3:384 Conv2d_0c_1x3:384+Conv2d_0d_3x1:384",
        "AvgPool_0a_3x3 Conv2d_0b_1x1:192",
    ]


V3: Plan = {
    "Conv2d_1a_3x3": ":32/2v",
    "Conv2d_2a_3x3": ":32v",
    "Conv2d_2b_3x3": ":64",
    "MaxPool_3a_3x3": "/2v",
    "Conv2d_3b_1x1": ":80v",
    "Conv2d_4a_3x3": ":192v",
    "MaxPool_5a_3x3": "/2v",
    "Mixed_5b": _v3_35(32),
    "Mixed_5c": _v3_35(64, "Conv2d_0b", "Conv_1_0c"),
    "Mixed_5d": _v3_35(64),
    "Mixed_6a": [
        "Conv2d_1a_1x1:384/2v=3",
        "Conv2d_0a_1x1:64 Conv2d_0b_3x3:96 Conv2d_1a_1x1:96/2v=3",
        "MaxPool_1a_3x3/2v",
    ],
    "Mixed_6b": _v3_17(128),
    "Mixed_6c": _v3_17(160),
    "Mixed_6d": _v3_17(160),
    "Mixed_6e": _v3_17(192),
    "Mixed_7a": [
        "Conv2d_0a_1x1:192 Conv2d_1a_3x3:320/2v",
        "Conv2d_0a_1x1:192 Conv2d_0b_1x7:192 Conv2d_0c_7x1:192 Conv2d_1a_3x3:192/2v",
        "MaxPool_1a_3x3/2v",
    ],
    "Mixed_7b": _v3_8("0b"),
    "Mixed_7c": _v3_8("0c"),
}
