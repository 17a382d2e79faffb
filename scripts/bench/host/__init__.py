"""What serving costs the host: the real server, worker and narrator, over a device that only pretends to work."""
