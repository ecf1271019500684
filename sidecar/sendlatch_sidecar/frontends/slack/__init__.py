"""Shows waiting emails in Slack, and turns presses of their buttons into gate calls. It needs the `slack` extra."""
