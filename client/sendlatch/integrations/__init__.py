"""A gated send_email tool for agent frameworks. tool.py is its behaviour; each binding needs its extra."""
