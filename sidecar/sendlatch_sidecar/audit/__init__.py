"""The hash chain of events, and what is signed about it."""
