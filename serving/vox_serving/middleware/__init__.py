"""What every request passes through: the log and its metrics, the key, other sites' pages, and stalled clients."""
