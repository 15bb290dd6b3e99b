"""A generator and a discriminator, built once and named for the losses to use."""

from collections.abc import Callable
from typing import Any, NamedTuple

from evergraph.base import nest
from evergraph.contrib.framework.variables import get_trainable_variables
from evergraph.graph import convert_to_tensor
from evergraph.variables import variable_scope

Network = Callable[..., Any]


class GANModel(NamedTuple):
    generator_inputs: Any
    generated_data: Any
    generator_variables: Any
    generator_scope: Any
    generator_fn: Any
    real_data: Any
    discriminator_real_outputs: Any
    discriminator_gen_outputs: Any
    discriminator_variables: Any
    discriminator_scope: Any
    discriminator_fn: Any


def _extended(name: str, fields: str) -> Any:
    every = [(field, Any) for field in (*GANModel._fields, *fields.split())]
    return NamedTuple(name, every)  # type: ignore[misc]


InfoGANModel = _extended(
    "InfoGANModel", "structured_generator_inputs predicted_distributions discriminator_and_aux_fn"
)
ACGANModel = _extended(
    "ACGANModel",
    """one_hot_labels discriminator_real_classification_logits
    discriminator_gen_classification_logits""",
)


class CycleGANModel(NamedTuple):
    model_x2y: GANModel
    model_y2x: GANModel
    reconstructed_x: Any
    reconstructed_y: Any


def gan_model(
    generator_fn: Network, discriminator_fn: Network, real_data: Any, generator_inputs: Any,
    generator_scope: Any = "Generator", discriminator_scope: Any = "Discriminator",
    check_shapes: bool = True,
) -> GANModel:  # fmt: skip
    with variable_scope(generator_scope) as making:
        inputs = nest.map_structure(convert_to_tensor, generator_inputs)
        generated = generator_fn(inputs)
    with variable_scope(discriminator_scope) as judging:
        on_generated = discriminator_fn(generated, inputs)
    with variable_scope(judging, reuse=True):
        real = convert_to_tensor(real_data)
        on_real = discriminator_fn(real, inputs)
    if check_shapes and not generated.shape.is_compatible_with(real.shape):
        raise ValueError(
            f"Generator output shape ({generated.shape}) must be the same shape as real data "
            f"({real.shape})."
        )
    return GANModel(
        *(inputs, generated, get_trainable_variables(making), making, generator_fn, real),
        *(on_real, on_generated, get_trainable_variables(judging), judging, discriminator_fn),
    )


def _without_second_results(model: GANModel) -> GANModel:
    return model._replace(
        discriminator_real_outputs=model.discriminator_real_outputs[0],
        discriminator_gen_outputs=model.discriminator_gen_outputs[0],
    )


def infogan_model(
    generator_fn: Network, discriminator_fn: Network, real_data: Any,
    unstructured_generator_inputs: Any, structured_generator_inputs: Any,
    generator_scope: Any = "Generator", discriminator_scope: Any = "Discriminator",
) -> Any:  # fmt: skip
    """The discriminator gives its logits and a distribution for each structured input."""
    codes = [convert_to_tensor(each) for each in structured_generator_inputs]
    inputs = [*unstructured_generator_inputs, *codes]
    scopes = generator_scope, discriminator_scope
    model = gan_model(generator_fn, discriminator_fn, real_data, inputs, *scopes)
    distributions = model.discriminator_gen_outputs[1]
    if len(distributions) != len(codes):
        raise ValueError("The discriminator must give one distribution for each structured input.")
    plain = _without_second_results(model)
    plain = plain._replace(discriminator_fn=lambda *given: discriminator_fn(*given)[0])
    return InfoGANModel(*plain, codes, distributions, discriminator_fn)


def acgan_model(
    generator_fn: Network, discriminator_fn: Network, real_data: Any, generator_inputs: Any,
    one_hot_labels: Any, generator_scope: Any = "Generator",
    discriminator_scope: Any = "Discriminator", check_shapes: bool = True,
) -> Any:  # fmt: skip
    """The discriminator gives its logits and those of the classes."""
    settings = generator_scope, discriminator_scope, check_shapes
    model = gan_model(generator_fn, discriminator_fn, real_data, generator_inputs, *settings)
    classes = model.discriminator_real_outputs[1], model.discriminator_gen_outputs[1]
    return ACGANModel(*_without_second_results(model), one_hot_labels, *classes)


def cyclegan_model(
    generator_fn: Network, discriminator_fn: Network, data_x: Any, data_y: Any,
    generator_scope: Any = "Generator", discriminator_scope: Any = "Discriminator",
    model_x2y_scope: Any = "ModelX2Y", model_y2x_scope: Any = "ModelY2X", check_shapes: bool = True,
) -> CycleGANModel:  # fmt: skip
    def one_way(scope: Any, source: Any, target: Any) -> GANModel:
        settings = generator_scope, discriminator_scope, check_shapes
        with variable_scope(scope):
            return gan_model(generator_fn, discriminator_fn, target, source, *settings)

    def returned(there: GANModel, back: GANModel) -> Any:
        with variable_scope(back.generator_scope, reuse=True):
            return generator_fn(there.generated_data)

    x2y, y2x = one_way(model_x2y_scope, data_x, data_y), one_way(model_y2x_scope, data_y, data_x)
    return CycleGANModel(x2y, y2x, returned(x2y, y2x), returned(y2x, x2y))
