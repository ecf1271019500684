"""Making and reading messages. Private: import from `sendlatch`."""
