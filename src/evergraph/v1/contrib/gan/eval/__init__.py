"""tf.contrib.gan.eval."""

from evergraph.contrib.gan.evaluation import (
    add_cyclegan_image_summaries,
    add_gan_model_image_summaries,
    add_gan_model_summaries,
    add_image_comparison_summaries,
    add_regularization_loss_summaries,
    classifier_score,
    classifier_score_from_logits,
    frechet_classifier_distance,
    frechet_classifier_distance_from_activations,
    get_graph_def_from_disk,
    image_grid,
    image_reshaper,
    run_image_classifier,
)
