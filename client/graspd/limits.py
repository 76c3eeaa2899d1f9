"""Limits on input, set well above real use. Past one, a request is refused."""

BODY_BYTES = 16 * 2**20
BULK_BYTES = 128 * 2**20
PARAMETERS = 1_000
CHOICES = 10_000
OBJECTIVES = 8
RULES = 100
RULE_LENGTH = 1_000
TEXT_LENGTH = 4_096
LOG_LENGTH = 65_536
BATCH = 1_000
PAGE = 1_000
METRICS = 256
STEPS = 100_000
WAITING_ASKS = 10_000
WAIT_SECONDS = 300
LEASE_SECONDS = 30 * 86_400
TRIALS = 10**9
# Unix seconds in the year 2255, which every library's dates can hold.
TIME = 9e9
# Beyond this, JavaScript and numpy's floats no longer hold every integer.
INTEGER = 2**53
