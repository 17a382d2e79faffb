"""One module for each group of routes. They read a request, call the library, and send its result."""
