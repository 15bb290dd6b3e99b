"""Hooks: code that a monitored session calls around each run."""

from evergraph.train.hooks.base import *
from evergraph.train.hooks.recording import *
from evergraph.train.hooks.steering import *
