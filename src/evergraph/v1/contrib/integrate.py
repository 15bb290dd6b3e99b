"""tf.contrib.integrate."""

from evergraph.contrib.integrate import odeint, odeint_fixed
