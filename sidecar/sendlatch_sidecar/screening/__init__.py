"""What can be known about an email by reading it, with no I/O: whether it is valid, and what deserves a flag."""
