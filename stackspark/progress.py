"""The log on which the commands say what is happening."""

import logging

log = logging.getLogger("stackspark")
