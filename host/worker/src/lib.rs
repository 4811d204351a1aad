//! Child processes: start, messages, deadlines, restart.
