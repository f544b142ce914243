"""Compiles each schema to an XGrammar automaton once, and stores it for the fleet."""
