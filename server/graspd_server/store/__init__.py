"""Tables, transactions and queries: the only SQL."""
