"""Each front end turns a protocol into calls on the gate, and holds no rule."""
