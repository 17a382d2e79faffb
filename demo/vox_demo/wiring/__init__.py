"""Which control does what: a module for each part of the page."""
