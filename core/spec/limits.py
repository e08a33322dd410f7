"""The largest sizes that a plan may ask for."""

MAX_DEVICES = 2**20
MAX_SEQ_LEN = 2**24
MAX_BATCH = 2**24
