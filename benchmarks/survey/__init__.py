"""One-line programs that nothing was tuned for, with only their ranks declared."""
