//! The keys of a sidecar's `[output]`, and of each entry in its `[endpoints]`.

use accelmon_core::units;
use anyhow::ensure;
use bytesize::ByteSize;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// One type serves both tables, since serde cannot share keys between two and still name the line of a mistake.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DestinationKeys {
    pub(crate) url: Option<String>,
    pub(crate) file: Option<PathBuf>,
    pub(crate) command: Option<Vec<String>>,
    #[serde(deserialize_with = "units::duration")]
    timeout: Option<Duration>,

    pub(crate) headers: BTreeMap<String, String>,
    pub(crate) header_files: BTreeMap<String, HeaderFile>,
    pub(crate) bearer_token_file: Option<PathBuf>,
    pub(crate) username: Option<String>,
    pub(crate) password_file: Option<PathBuf>,
    pub(crate) ca_file: Option<PathBuf>,
    pub(crate) client_certificate_file: Option<PathBuf>,
    pub(crate) client_key_file: Option<PathBuf>,
    pub(crate) proxy: Option<String>,
    pub(crate) proxy_username: Option<String>,
    pub(crate) proxy_password_file: Option<PathBuf>,

    pub(crate) methods: Option<Vec<String>>,

    pub(crate) datagram_bytes: Option<u16>,
    #[serde(deserialize_with = "units::size")]
    pub(crate) rotate_at: Option<ByteSize>,
    pub(crate) keep_files: Option<u32>,
    #[serde(deserialize_with = "units::size")]
    pub(crate) spool: Option<ByteSize>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = "expected a file's name, or { prefix = \"...\", file = \"...\" }")]
pub(crate) enum HeaderFile {
    Whole(PathBuf),
    Prefixed { prefix: String, file: PathBuf },
}

impl DestinationKeys {
    /// `table` is how errors name these keys' place, such as `output`.
    pub(crate) fn timeout(&self, table: &str) -> anyhow::Result<Duration> {
        let timeout = self.timeout.unwrap_or(DEFAULT_TIMEOUT);
        ensure!(!timeout.is_zero(), "{table}.timeout: must be more than zero");
        Ok(timeout)
    }

    /// The first key that is set, of those that only HTTP takes.
    pub(crate) fn first_http_key(&self) -> Option<&'static str> {
        first_set([
            ("headers", !self.headers.is_empty()),
            ("header_files", !self.header_files.is_empty()),
            ("bearer_token_file", self.bearer_token_file.is_some()),
            ("username", self.username.is_some()),
            ("password_file", self.password_file.is_some()),
            ("ca_file", self.ca_file.is_some()),
            ("client_certificate_file", self.client_certificate_file.is_some()),
            ("client_key_file", self.client_key_file.is_some()),
            ("proxy", self.proxy.is_some()),
            ("proxy_username", self.proxy_username.is_some()),
            ("proxy_password_file", self.proxy_password_file.is_some()),
        ])
    }

    /// The first key that is set, of those that only `[output]` takes.
    pub(crate) fn first_output_key(&self) -> Option<&'static str> {
        first_set([
            ("file", self.file.is_some()),
            ("command", self.command.is_some()),
            ("datagram_bytes", self.datagram_bytes.is_some()),
            ("rotate_at", self.rotate_at.is_some()),
            ("keep_files", self.keep_files.is_some()),
            ("spool", self.spool.is_some()),
        ])
    }
}

fn first_set(keys: impl IntoIterator<Item = (&'static str, bool)>) -> Option<&'static str> {
    keys.into_iter().find_map(|(key, is_set)| is_set.then_some(key))
}
