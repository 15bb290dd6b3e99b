"""SavedModels: a folder that holds MetaGraphs, one checkpoint and the files that they need."""
