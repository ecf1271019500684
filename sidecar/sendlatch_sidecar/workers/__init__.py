"""What the sidecar does unasked."""
