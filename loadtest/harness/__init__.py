"""What every benchmark shares: its options, its loops, its files and its report."""
