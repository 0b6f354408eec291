import os
import signal

from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.register_profile("long", settings.get_profile("quick"), max_examples=2_000)
settings.load_profile(os.environ.get("WILKS_TESTS", "quick"))

# A shell's background jobs ignore SIGINT, and the tests of Ctrl-C would then never end.
signal.signal(signal.SIGINT, signal.default_int_handler)
