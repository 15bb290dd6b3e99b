"""Loops compiled one turn at a time, so that the code serves any number of turns."""

from evergraph.runtime.compiler.turns.loop import TurnByTurn
