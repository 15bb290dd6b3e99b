"""slim.model_analyzer."""

from evergraph.contrib.slim.model_analyzer import analyze_ops, analyze_vars, tensor_description
