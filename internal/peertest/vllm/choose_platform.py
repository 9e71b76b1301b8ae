"""The vLLM platform plug-in of the tests. Each program that install.sh writes names its platform in a variable."""

import os


def choose():
    return os.environ.get("BOOSTER_TEST_PLATFORM")
