"""What one member can make another hold. docs/steward/deployment.md lists these."""

from fedanon.core.spec.limits import MAX_RELEASE_BYTES

MIB = 2**20

PENDING = 16
RECENT = 10
STREAMS = 32
REQUEST_DAYS = 30
TEXT = 2000
REQUEST = 2**14
STATUS = MIB

CHUNK = MIB // 2
BATCH = MIB
FRAME = MAX_RELEASE_BYTES + MIB
MESSAGE = 1024 * MIB
INBOX = 2048 * MIB
FILES = 8192 * MIB

# A sender waits while a stream's queue holds more than QUEUE. Past BACKLOG, the peer is not reading and is dropped.
QUEUE = 8 * MIB
BACKLOG = (PENDING + 1) * FRAME

# A durable stream sends no more while WINDOW is unacknowledged. A peer that sends UNREAD regardless is dropped.
WINDOW = 16 * MIB
UNREAD = WINDOW + 4 * BATCH

# What an item costs in a queue beside its bytes, so that empty items count too.
OVERHEAD = 256

# Seconds.
TIMEOUT = 900.0
TICK = 1.0
# How long a run waits for a broken stream. After that it is interrupted, and resumes later.
HEAL = 120.0
