"""Scores of generated images, and summaries that show them."""

import math
from collections.abc import Callable
from typing import Any

from evergraph import ops
from evergraph.base import dtypes
from evergraph.contrib.gan.models import CycleGANModel
from evergraph.formats import proto_files, protos
from evergraph.graph import Tensor, convert_to_tensor, name_scope
from evergraph.graphdef import import_graph_def
from evergraph.nn.losses import get_regularization_loss
from evergraph.summaries import builders as summary

Classifier = Callable[[Tensor], Tensor]


def image_grid(
    input_tensor: Any, grid_shape: Any, image_shape: Any = (32, 32), num_channels: int = 3
) -> Tensor:
    (rows, columns), (height, width) = grid_shape, image_shape
    tiles = ops.reshape(input_tensor, [rows, columns, height, width, num_channels])
    return ops.reshape(
        ops.transpose(tiles, [0, 2, 1, 3, 4]), [1, rows * height, columns * width, num_channels]
    )


def image_reshaper(images: Any, num_cols: int | None = None) -> Tensor:
    """One image of all of them, with zeros where the last row is short."""
    images = convert_to_tensor(images)
    count, height, width, channels = images.shape.with_rank(4).as_list()
    columns = min(num_cols or math.ceil(math.sqrt(count)), count)
    rows = math.ceil(count / columns)
    filled = ops.pad(images, [[0, rows * columns - count], [0, 0], [0, 0], [0, 0]])
    return image_grid(filled, (rows, columns), (height, width), channels)


def _for_each_direction(add: Callable[[Any], None], model: CycleGANModel) -> None:
    for name, part in zip(("x2y", "y2x"), model):
        with name_scope(f"cyclegan_{name}"):
            add(part)


def add_gan_model_summaries(gan_model: Any) -> None:
    if isinstance(gan_model, CycleGANModel):
        _for_each_direction(add_gan_model_summaries, gan_model)
        return
    for role in ("generator_variables", "discriminator_variables"):
        with name_scope(role):
            for variable in getattr(gan_model, role):
                summary.histogram(variable.op.name, variable)


def add_regularization_loss_summaries(gan_model: Any) -> None:
    if isinstance(gan_model, CycleGANModel):
        _for_each_direction(add_regularization_loss_summaries, gan_model)
        return
    for role in ("generator", "discriminator"):
        total = get_regularization_loss(getattr(gan_model, f"{role}_scope").name)
        summary.scalar(f"{role}_regularization_loss", total)


def add_gan_model_image_summaries(
    gan_model: Any, grid_size: int = 4, model_summaries: bool = True
) -> None:
    for name in ("real_data", "generated_data"):
        images = getattr(gan_model, name)[: grid_size**2]
        *_, height, width, channels = images.shape.as_list()
        summary.image(name, image_grid(images, (grid_size,) * 2, (height, width), channels), 1)
    if model_summaries:
        add_gan_model_summaries(gan_model)


def add_image_comparison_summaries(
    gan_model: Any, num_comparisons: int = 2, display_diffs: bool = False
) -> None:
    rows = [gan_model.generator_inputs, gan_model.generated_data, gan_model.real_data]
    rows += [ops.abs(rows[1] - rows[2])] if display_diffs else []
    shown = ops.concat([each[:num_comparisons] for each in rows], 0)
    summary.image("image_comparison", image_reshaper(shown, num_comparisons), 1)


def add_cyclegan_image_summaries(cyclegan_model: CycleGANModel) -> None:
    for name, model, again in zip(("x2y", "y2x"), cyclegan_model, cyclegan_model[2:]):
        shown = ops.stack([model.generator_inputs[0], model.generated_data[0], again[0]])
        summary.image(f"{name}_image_comparison", image_reshaper(shown, 3), 1)


def get_graph_def_from_disk(filename: Any) -> Any:
    return proto_files.read_message(filename, protos.GraphDef)


def run_image_classifier(
    tensor: Any, graph_def: Any, input_tensor: str, output_tensor: Any, scope: str = "RunClassifier"
) -> Any:
    is_one = isinstance(output_tensor, str)
    wanted = [output_tensor] if is_one else output_tensor
    found: Any = import_graph_def(graph_def, {input_tensor: tensor}, wanted, scope)
    return found[0] if is_one else found


def _classified(images: Any, classifier_fn: Classifier, num_batches: int) -> Tensor:
    batches = ops.stack(ops.split(images, num_batches))
    results = ops.map_fn(classifier_fn, batches, parallel_iterations=1, back_prop=False)
    return ops.concat(ops.unstack(results), 0)


def classifier_score_from_logits(logits: Any) -> Tensor:
    """The exponential of the mean divergence of each prediction from their average."""
    logits = convert_to_tensor(logits)
    logs = ops.log_softmax(ops.cast(logits, dtypes.float64))
    average = ops.reduce_mean(ops.exp(logs), 0)
    divergences = ops.reduce_sum(ops.exp(logs) * (logs - ops.log(average)), 1)
    return ops.cast(ops.exp(ops.reduce_mean(divergences)), logits.dtype)


def classifier_score(images: Any, classifier_fn: Classifier, num_batches: int = 1) -> Tensor:
    return classifier_score_from_logits(_classified(images, classifier_fn, num_batches))


def _mean_and_covariance(rows: Any) -> tuple[Tensor, Tensor]:
    rows = ops.cast(rows, dtypes.float64)
    mean, count = ops.reduce_mean(rows, 0), ops.cast(ops.shape(rows)[0], rows.dtype)
    return mean, ops.matmul(rows - mean, rows - mean, transpose_a=True) / (count - 1)


def _symmetric_root(matrix: Tensor) -> Tensor:
    values, vectors = ops.self_adjoint_eig(matrix)
    return ops.matmul(vectors * ops.sqrt(ops.relu(values)), vectors, transpose_b=True)


def frechet_classifier_distance_from_activations(
    real_activations: Any, generated_activations: Any
) -> Tensor:
    real = convert_to_tensor(real_activations)
    (mean, spread), (other_mean, other) = map(_mean_and_covariance, (real, generated_activations))
    root = _symmetric_root(spread)
    shared = _symmetric_root(ops.matmul(root, ops.matmul(other, root)))
    distance = ops.reduce_sum(ops.square(mean - other_mean)) + ops.trace(
        spread + other - 2 * shared
    )
    return ops.cast(distance, real.dtype)


def frechet_classifier_distance(
    real_images: Any, generated_images: Any, classifier_fn: Classifier, num_batches: int = 1
) -> Tensor:
    both = (_classified(e, classifier_fn, num_batches) for e in (real_images, generated_images))
    return frechet_classifier_distance_from_activations(*both)
