"""Graphs as GraphDefs, in both directions."""

from evergraph.graph import Graph
from evergraph.graphdef import block_cells, composed, training
from evergraph.graphdef.exporter import export_graph
from evergraph.graphdef.importer import import_graph_def
from evergraph.graphdef.structured import read_ops, write_ops

Graph.exporter = export_graph
