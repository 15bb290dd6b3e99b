"""Loops compiled one turn at a time, so that the code serves any number of turns."""

from evergraph.compiler.turns.turn_by_turn import TurnByTurn
