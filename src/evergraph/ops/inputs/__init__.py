"""Queues, readers, tables and parsers."""

from evergraph.ops.inputs import table_ops
from evergraph.ops.inputs.files import *
from evergraph.ops.inputs.queues import *
from evergraph.ops.inputs.readers import *
from evergraph.ops.inputs.staging import *
