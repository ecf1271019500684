"""The files that an operator writes: what they may hold, and how they are read and followed."""
