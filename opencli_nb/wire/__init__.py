"""Commands and events, and the private sockets that carry them between processes."""
