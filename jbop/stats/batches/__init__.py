"""What the training objectives share: the sums of one batch, in a program with no loop and no conditional."""
