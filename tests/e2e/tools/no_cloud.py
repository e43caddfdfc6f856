"""Importing this keeps a process, and all that it starts, away from a cloud's services.

Without keys, a daemon with an S3 remote asks the machine's metadata service for some. Every test
and benchmark imports this, and tests/main.cc does the same for the unit tests. A test of that
lookup must name a mock on loopback before it turns the lookup on again.
"""

import os

NO_CLOUD = {
    "AWS_EC2_METADATA_DISABLED": "true",
    # These ports are closed, in case a test turns a lookup on and names no mock.
    "AWS_EC2_METADATA_SERVICE_ENDPOINT": "http://127.0.0.1:1",
    "AWS_ENDPOINT_URL_STS": "http://127.0.0.1:1",
}

for name in [name for name in os.environ if name.startswith("AWS_")]:
    del os.environ[name]
os.environ.update(NO_CLOUD)
