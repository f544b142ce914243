"""Weighs the branches of a decision by the unconstrained model: for records, and for closing."""
