"""The HTTP server and the command line. Its public surface is its flags and routes, not these modules.

`cli` turns flags into `settings`, and runs one of the `commands`. For `serve`, `server` listens and `app` is the API.
A request passes the `middleware` to one of the `routes`, which reads it and replies with `protocol`, and has it spoken
by the pipeline in `service`. `client` is the other end, for the commands and the demo that call a server.
"""
