"""Routes, authentication and problem replies: HTTP and nothing else."""
