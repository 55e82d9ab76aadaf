"""The web console of one member. It needs the `console` extra, and holds no rule that the commands lack."""
