"""Everything that measures Callseal or a peer."""
