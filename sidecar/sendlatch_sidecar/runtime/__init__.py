"""What carries out the gate's work: threads, the one writer, wake-ups, health and limits on what is in flight."""
