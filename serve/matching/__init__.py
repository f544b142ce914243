"""What may come next in a constrained reply. The replica and the engine both run this code."""
