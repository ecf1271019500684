"""The review page: rendered on the server, with nothing fetched from outside."""
