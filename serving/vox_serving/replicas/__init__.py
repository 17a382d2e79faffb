"""Several engines behind one port, on Ray Serve. Only this package imports Ray.

`driver` runs in the command's process. It starts or joins a `cluster`, and hands it the `deployments`.
Ray then runs each `replica` in a process of its own, with the same app as a single server, behind `proxied`.
"""
