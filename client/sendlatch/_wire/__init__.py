"""Calls to the sidecar: the clients, their connection, and the check of a claim. Private: import from `sendlatch`."""
