"""tf.contrib.gan."""

from evergraph.contrib.gan.model_losses import CycleGANLoss, GANLoss, cyclegan_loss, gan_loss
from evergraph.contrib.gan.models import (
    ACGANModel,
    CycleGANModel,
    GANModel,
    InfoGANModel,
    acgan_model,
    cyclegan_model,
    gan_model,
    infogan_model,
)
from evergraph.contrib.gan.training import (
    GANTrainOps,
    GANTrainSteps,
    RunTrainOpsHook,
    gan_train,
    gan_train_ops,
    get_joint_train_hooks,
    get_sequential_train_hooks,
    get_sequential_train_steps,
)
