"""The SMTP listener: a program's mail becomes requests with `send=True`. Its password is the agent's token."""
