"""Several engines behind one port, on Ray Serve. Only this package imports Ray."""
