"""Studies and results on their way in from other tools, and out to them."""
