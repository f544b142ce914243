"""What only `callseal serve` needs: a Ray to run on, and an orderly way down."""
