"""What a person is shown and can change, with no I/O. The page and the terminal both use it."""
