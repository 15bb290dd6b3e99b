"""The tools that build scripts run on a trained graph, as functions and as commands."""
