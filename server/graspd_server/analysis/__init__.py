"""What a study's trials say: its history, which parameters matter, and what needs attention."""
