"""The demo page. It is a client of the public HTTP API, and loads no model."""
