CREATE TABLE plugin_values (
    plugin TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    -- Unix seconds; null while the plugin is installed.
    orphaned_at INTEGER,
    PRIMARY KEY (plugin, key)
) STRICT;

CREATE TABLE shelves (
    shelf TEXT NOT NULL,
    -- Both are JSON.
    key TEXT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (shelf, key)
) STRICT, WITHOUT ROWID;

CREATE TABLE derived_ids (
    name TEXT PRIMARY KEY,
    id INTEGER NOT NULL UNIQUE
) STRICT;

CREATE TABLE jobs (
    -- Rises with every save, so finished jobs are in the order of their ends.
    sequence INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    -- A user id; null for an RDC client.
    owner INTEGER,
    running INTEGER NOT NULL,
    -- Both are JSON. A list reads only the short one.
    heading TEXT NOT NULL,
    record TEXT NOT NULL
) STRICT;
