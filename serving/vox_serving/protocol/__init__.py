"""What crosses the wire: bodies and their types, replies, and errors. It knows of no route."""
