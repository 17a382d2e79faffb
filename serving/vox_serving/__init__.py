"""The HTTP server and the command line. Its public surface is its flags and routes, not these modules."""
