"""What componentize-py wraps. It looks here for a constructor with the name of the plugin's kind."""

import plugin
from accelmon.base import exports_of
from accelmon.late_imports import keep_standard_library

keep_standard_library()

Diagnostic = Derivation = Sink = exports_of(plugin)
