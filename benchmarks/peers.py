"""The steps of workloads.py as someone would rewrite them by hand: `peers.py ENGINE [NAME...]`.

ENGINE is jax, torch, or torch on a GPU: cuda or mps.

Weights and batches are drawn in the same order as there, so the losses can be compared.
"""

import json
import sys
import time

import numpy as np

ENGINE, NAMES = sys.argv[1], sys.argv[2:]
CHECK_STEPS, TIMED_SECONDS, BATCHES = 5, 2.0, 4


def same_padding(size, window, stride):
    total = max((-(-size // stride) - 1) * stride + window - size, 0)
    return total // 2, total - total // 2


if ENGINE == "jax":
    import jax
    import jax.numpy as xp
    from jax import lax
    from jax.nn import leaky_relu, relu, sigmoid, softmax

    array, zeros, gelu = xp.asarray, xp.zeros, jax.nn.gelu
    LAYOUT = ("NHWC", "HWIO", "NHWC")

    def conv(x, kernel, strides):
        return lax.conv_general_dilated(x, kernel, strides, "SAME", dimension_numbers=LAYOUT)

    def upsample(x, kernel):
        return lax.conv_transpose(x, kernel, (2, 1), "SAME", None, LAYOUT, transpose_kernel=True)

    def pool(x):
        return lax.reduce_window(x, -xp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")

    def lrn(x):
        near = lax.reduce_window(x * x, 0.0, lax.add, (1, 1, 1, 9), (1, 1, 1, 1), "SAME")
        return x * (1 + 0.001 / 9 * near) ** -0.75

    def normalize(x, axes, scale, offset, epsilon):
        mean, variance = x.mean(axes, keepdims=True), x.var(axes, keepdims=True)
        return (x - mean) * lax.rsqrt(variance + epsilon) * scale + offset

    def cross_entropy(logits, labels):
        return -xp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], 1).mean()

    def scan(step, state, xs):
        return lax.scan(step, state, xs)[1]

    def derivatives(function, x):
        first = jax.grad(lambda x: function(x).sum())
        return function(x), first(x), jax.grad(lambda x: first(x).sum())(x)

    def adam_step(objective, weights):
        def step(state, *batch):
            weights, m, v, t = state
            loss, grads = jax.value_and_grad(objective)(weights, *batch)
            rate = 1e-4 * xp.sqrt(1 - 0.999 ** (t + 1)) / (1 - 0.9 ** (t + 1))
            m = [0.9 * a + 0.1 * g for a, g in zip(m, grads)]
            v = [0.999 * a + 0.001 * g * g for a, g in zip(v, grads)]
            weights = [w - rate * a / (xp.sqrt(b) + 1e-8) for w, a, b in zip(weights, m, v)]
            return (weights, m, v, t + 1), loss

        m, v = ([xp.zeros_like(w) for w in weights] for _ in range(2))
        return stateful(step, (weights, m, v, xp.float32(0)))

    def stateful(step, state):
        step = jax.jit(step, donate_argnums=0)

        def run(*batch):
            nonlocal state
            state, loss = step(state, *batch)
            return float(loss)

        return run

    def factorization_step(tables):
        def step(state, ids):
            rows = [table[side] for (table, _), side in zip(state, ids)]
            loss, grads = jax.value_and_grad(lambda r: (((r[0] * r[1]).sum(1) - 1) ** 2).sum())(
                rows
            )
            updated = []
            for (table, squares), side, grad in zip(state, ids, grads):
                unique, places = xp.unique(
                    side, return_inverse=True, size=len(side), fill_value=len(table)
                )
                grad = jax.ops.segment_sum(grad, places, len(side))
                squares = squares.at[unique].add(grad * grad)
                updated.append(
                    (table.at[unique].add(-0.05 * grad * lax.rsqrt(squares[unique])), squares)
                )
            return updated, loss

        return stateful(step, [(table, xp.full(table.shape, 0.1)) for table in tables])

else:
    import torch as xp
    from torch import relu, sigmoid
    from torch.nn import functional as F
    from torch.nn.functional import leaky_relu

    DEVICE = "cpu" if ENGINE == "torch" else ENGINE
    xp.backends.cudnn.allow_tf32 = False  # Both sides work in float32.

    def sent(values):
        return xp.from_numpy(values).to(DEVICE, non_blocking=DEVICE == "cuda")

    def zeros(shape):
        return xp.zeros(shape, device=DEVICE)

    def array(values):
        if values.ndim == 4:  # A filter is stored as torch's channels-last convolutions want it.
            return sent(values.transpose(3, 0, 1, 2).copy()).permute(1, 2, 3, 0)
        return sent(values)

    def nchw(x):
        return x.permute(0, 3, 1, 2)

    def nhwc(x):
        return x.permute(0, 2, 3, 1)

    def conv(x, kernel, strides):
        rows, columns = map(same_padding, x.shape[1:3], kernel.shape[:2], strides)
        kernel = kernel.permute(3, 2, 0, 1)
        if rows[0] == rows[1] and columns[0] == columns[1]:
            return nhwc(F.conv2d(nchw(x), kernel, None, strides, (rows[0], columns[0])))
        return nhwc(F.conv2d(F.pad(nchw(x), (*columns, *rows)), kernel, None, strides))

    def upsample(x, kernel):
        wide = F.conv_transpose2d(nchw(x), kernel.permute(3, 2, 0, 1), None, (2, 1), (14, 0))
        return nhwc(wide[:, :, :-1])

    def pool(x):
        return nhwc(F.max_pool2d(nchw(x), 3, 2, ceil_mode=True))

    def lrn(x):
        band = x.new_ones(x.shape[-1], x.shape[-1]).tril(4).triu(-4)
        return x * (1 + 0.001 / 9 * ((x * x) @ band)) ** -0.75

    def normalize(x, axes, scale, offset, epsilon):
        if axes == 1:
            return F.layer_norm(x, x.shape[1:], scale, offset, epsilon)
        return nhwc(F.batch_norm(nchw(x), None, None, scale, offset, True, eps=epsilon))

    def gelu(x):
        return F.gelu(x, approximate="tanh")

    def softmax(x):
        return x.softmax(-1)

    def cross_entropy(logits, labels):
        return F.cross_entropy(logits, labels.long())

    def scan(step, state, xs):
        outputs = []
        for x in xs:
            state, output = step(state, x)
            outputs.append(output)
        return xp.stack(outputs)

    def derivatives(function, x):
        u = function(x.requires_grad_())
        (first,) = xp.autograd.grad(u.sum(), x, create_graph=True)
        return u, first, xp.autograd.grad(first.sum(), x, create_graph=True)[0]

    def stepping(optimizer, objective):
        def run(*batch):
            optimizer.zero_grad()
            loss = objective(*map(sent, batch))
            loss.backward()
            optimizer.step()
            return loss.item()

        return run

    def adam_step(objective, weights):
        weights = [w.requires_grad_() for w in weights]
        optimizer = xp.optim.Adam(weights, 1e-4, fused=True)
        return stepping(optimizer, lambda *batch: objective(weights, *batch))

    def factorization_step(tables):
        def objective(ids):
            users, items = (F.embedding(side, t, sparse=True) for t, side in zip(tables, ids))
            return (((users * items).sum(1) - 1) ** 2).sum()

        tables = [table.requires_grad_() for table in tables]
        return stepping(xp.optim.Adagrad(tables, 0.05, initial_accumulator_value=0.1), objective)


def dense(w, x, units):
    return x @ w(x.shape[-1], units) + w(units)


def tiny(w, x):
    return dense(w, xp.tanh(dense(w, x, 32)), 10)


def mlp(w, x):
    return dense(w, relu(dense(w, relu(dense(w, x, 256)), 256)), 10)


def cifar(w, x):
    def layer(x):
        return relu(conv(x, w(5, 5, x.shape[-1], 64), (1, 1)) + w(64))

    x = pool(lrn(layer(lrn(pool(layer(x)))))).reshape(128, -1)
    return dense(w, relu(dense(w, relu(dense(w, x, 384)), 192)), 10)


def resnet(w, x):
    def conv_norm(x, channels, stride=1):
        x = conv(x, w(3, 3, x.shape[-1], channels), (stride, stride))
        return normalize(x, (0, 1, 2), 1 + w(channels), w(channels), 1e-3)

    x = relu(conv_norm(x, 32))
    for channels, stride in ((32, 1), (64, 2), (128, 2)):
        x = relu(conv_norm(x, channels, stride))
        x = relu(x + conv_norm(relu(conv_norm(x, channels)), channels))
    return dense(w, x.mean((1, 2)), 10)


def segan(w, wave):
    x = wave
    for channels in (16, 32, 32, 64, 64):
        x = leaky_relu(conv(x, w(31, 1, x.shape[-1], channels), (2, 1)), 0.2)
    for channels in (64, 32, 32, 16, 1):
        x = leaky_relu(upsample(x, w(31, 1, channels, x.shape[-1])), 0.2)
    return abs(x - wave).mean()


def lstm(w, xs):
    kernel, bias = w(256, 512), w(512)

    def step(state, x):
        gates = xp.concatenate([x, state[1]], 1) @ kernel + bias
        i, j, f, o = (gates[:, start : start + 128] for start in range(0, 512, 128))
        cell = state[0] * sigmoid(f + 1) + sigmoid(i) * xp.tanh(j)
        hidden = xp.tanh(cell) * sigmoid(o)
        return (cell, hidden), hidden

    return (scan(step, (zeros((32, 128)),) * 2, xs) ** 2).mean()


def pinn(w, x):
    layers = [(w(a, b), w(b)) for a, b in zip([1] + [20] * 8, [20] * 8 + [1])]

    def network(u):
        for kernel, bias in layers[:-1]:
            u = xp.tanh(u @ kernel + bias)
        return u @ layers[-1][0] + layers[-1][1]

    u, u_x, u_xx = derivatives(network, x)
    return ((u * u_x - 0.01 * u_xx - 1) ** 2).mean()


def attention(w, tokens):
    def layer_norm(x):
        return normalize(x, 1, 1 + w(256), w(256), 1e-5)

    def heads(x):
        return dense(w, x, 256).reshape(16, 64, 4, 64).swapaxes(1, 2)

    x = tokens
    for _ in range(2):
        scores = softmax(heads(x) @ heads(x).swapaxes(2, 3) / 8)
        x = layer_norm(x + dense(w, (scores @ heads(x)).swapaxes(1, 2).reshape(1024, 256), 256))
        x = layer_norm(x + dense(w, gelu(dense(w, x, 1024)), 256))
    return ((x - tokens) ** 2).mean()


CLASSIFIERS = {tiny: [32, 8], mlp: [100, 784], cifar: [128, 24, 24, 3], resnet: [32, 32, 32, 3]}
REGRESSORS = {segan: [8, 4096, 1, 1], lstm: [50, 32, 128], pinn: [2000, 1], attention: [1024, 256]}


def training(rng, model):
    """The model's step, and a function that makes one batch."""
    shape, weights = (CLASSIFIERS | REGRESSORS)[model], []

    def draw(*shape):
        fan_in = np.prod(shape[:-1]) if len(shape) > 1 else 100
        weights.append(array((rng.randn(*shape) / np.sqrt(fan_in)).astype("f")))
        return weights[-1]

    def objective(weights, x, *labels):
        remaining = iter(weights)
        result = model(lambda *_: next(remaining), x)
        return cross_entropy(result, *labels) if labels else result

    def batch():
        x = rng.randn(*shape).astype("f")
        return (x, rng.randint(0, 10, shape[0]).astype("i")) if model in CLASSIFIERS else (x,)

    model(draw, zeros(shape))
    return adam_step(objective, weights), batch


def embedding(rng):
    tables = [array(0.1 * rng.randn(200000, 64).astype("f")) for _ in range(2)]
    return factorization_step(tables), lambda: ((rng.zipf(1.1, [2, 1024]) % 200000).astype("i"),)


for model in (*CLASSIFIERS, *REGRESSORS, embedding):
    if NAMES and model.__name__ not in NAMES:
        continue
    rng, started = np.random.RandomState(0), time.perf_counter()
    step, make_batch = embedding(rng) if model is embedding else training(rng, model)
    batches = [make_batch() for _ in range(BATCHES)]
    losses = [step(*batches[0])]
    first_step = time.perf_counter() - started
    losses += [step(*batches[0]) for _ in range(CHECK_STEPS)]
    times = []
    while sum(times) < TIMED_SECONDS or len(times) < 5:
        before = time.perf_counter()
        step(*batches[len(times) % BATCHES])
        times.append(time.perf_counter() - before)
    result = {
        "step_ms": float(np.median(times)) * 1e3,
        "first_step_s": first_step,
        "losses": losses,
    }
    print(json.dumps({"name": model.__name__, **result}), flush=True)
