"""What every request passes through: the key, stalled clients, the log and the metrics."""
