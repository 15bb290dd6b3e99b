"""Savers, MetaGraphs, SavedModels and freezing."""
