CREATE TABLE plugin_values (
    plugin TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    -- Unix seconds; null while the plugin is installed.
    orphaned_at INTEGER,
    PRIMARY KEY (plugin, key)
) STRICT;

CREATE TABLE derived_ids (
    name TEXT PRIMARY KEY,
    id INTEGER NOT NULL UNIQUE
) STRICT;
