"""The `graspd` command. Its modules import the other packages only inside commands, so that it starts quickly."""
