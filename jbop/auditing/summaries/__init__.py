"""What an audit keeps of its rows: sums that merge, and their stored form."""
