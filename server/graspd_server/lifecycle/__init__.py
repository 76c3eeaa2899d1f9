"""The rules: ask, heartbeat, tell, expiry, stopping and edits."""
