"""usage: jax_program.py FACTOR. One executable, whose result it prints."""

import sys

import jax
import jax.numpy as jnp
import numpy as np


@jax.jit
def step(x):
    return jax.grad(lambda w: jnp.tanh(w @ w).sum() * float(sys.argv[1]))(x)


print(np.asarray(step(np.arange(16, dtype=np.float32).reshape(4, 4) / 64)).tolist())
