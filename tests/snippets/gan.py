"""tf.contrib.gan, recorded on 1.8, since 1.15 lacks it."""

from snippets.inputs import tf, w

gan = tf.contrib.gan


def _generate(z):
    return tf.layers.dense(tf.concat(z, -1), 3, tf.tanh, kernel_regularizer=tf.nn.l2_loss)


def _judge(v, _):
    return tf.layers.dense(v, 1)


def default_loss():
    return gan.gan_loss(gan.gan_model(_generate, _judge, w(4, 3), w(4, 2)))


def gradient_penalty():
    return gan.gan_loss(
        gan.gan_model(_generate, _judge, w(4, 3), w(4, 2)),
        gradient_penalty_weight=2.0,
        gradient_penalty_target=0.5,
    )


def other_losses():
    g = tf.contrib.gan
    return [
        getattr(g.losses, f"{kind}_{role}_loss")(m)
        for m in [g.gan_model(_generate, _judge, w(4, 3), w(4, 2))]
        for kind in ("minimax", "modified", "least_squares")
        for role in ("generator", "discriminator")
    ]


def losses_with_smoothing_and_weights():
    return [
        gan.losses.wargs.minimax_discriminator_loss(w(3), w(3, seed=2), 0.1, [1.0, 0.0, 2.0], 0.5),
        gan.losses.wargs.modified_generator_loss(w(3), 0.2, reduction="none"),
        tf.losses.get_losses(),
    ]


def acgan():
    return gan.gan_loss(
        gan.acgan_model(
            _generate,
            lambda v, z: (_judge(v, z), tf.layers.dense(v, 2)),
            w(4, 3),
            w(4, 2),
            tf.one_hot([0, 1, 1, 0], 2),
        ),
        aux_cond_generator_weight=0.5,
        aux_cond_discriminator_weight=2.0,
    )


def infogan():
    return gan.gan_loss(
        gan.infogan_model(
            _generate,
            lambda v, z: (_judge(v, z), [tf.distributions.Normal(tf.layers.dense(v, 2), 1.0)]),
            w(4, 3),
            [w(4, 1)],
            [w(4, 2)],
        ),
        mutual_information_penalty_weight=0.5,
    )


def cyclegan():
    return gan.cyclegan_loss(gan.cyclegan_model(_generate, _judge, w(4, 3), w(4, 3, seed=2)))


def combined_adversarial_loss():
    g = tf.contrib.gan
    return [
        g.losses.combine_adversarial_loss(g.gan_loss(m), m, tf.nn.l2_loss(m.generated_data), **k)
        for m in [g.gan_model(_generate, _judge, w(4, 3), w(4, 2))]
        for k in ({"weight_factor": 0.3}, {"gradient_ratio": 2.0})
    ]


def conditioning_on_one_hot():
    return gan.features.condition_tensor_from_onehot(w(2, 3, 2), tf.one_hot([1, 0], 3), 4)


def image_grids():
    return [
        gan.eval.image_grid(w(6, 2, 3, 1), (2, 3), (2, 3), 1),
        gan.eval.image_reshaper(w(5, 2, 3, 1)),
        gan.eval.image_reshaper(tf.unstack(w(4, 2, 3, 3)), 3),
    ]


def classifier_scores():
    return [
        tf.stop_gradient(gan.eval.classifier_score(w(6, 4), lambda v: 3 * v, 2)),
        tf.stop_gradient(
            gan.eval.frechet_classifier_distance(w(8, 3), w(8, 3, seed=2), tf.tanh, 2)
        ),
    ]
