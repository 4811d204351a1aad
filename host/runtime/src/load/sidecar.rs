//! `NAME.toml`: a plugin's config, grants and limits, checked against the main config's policy.

use super::contract::PluginKind;
use super::name::check_plugin_name;
use crate::policy::{Grant, PluginPolicy};
use crate::reach::{CommandTable, EndpointTable};
use accelmon_core::units;
use accelmon_delivery::output::Output;
use anyhow::{Context, anyhow, ensure};
use bytesize::ByteSize;
use serde::{Deserialize, Serialize};
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

const MIN_EVERY: Duration = Duration::from_millis(10);

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sidecar {
    /// The file or built-in that this is an instance of.
    pub plugin: Option<String>,
    pub enabled: bool,
    #[serde(deserialize_with = "units::duration")]
    pub every: Option<Duration>,
    /// For a diagnostic, in place of the level that it declares.
    pub level: Option<u8>,
    /// For a diagnostic that works with either scope.
    pub scope: Option<CheckScope>,
    /// Whether its failures take the node out of service.
    pub drains: Option<bool>,
    /// Whether a health check's measurements become metrics.
    pub export_measurements: Option<bool>,
    pub grants: Vec<Grant>,
    pub read: Vec<PathBuf>,
    pub commands: CommandTable,
    pub endpoints: EndpointTable,
    config: PluginConfig,
    pub output: Option<Output>,
    pub limits: Limits,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, strum::EnumString, strum::VariantNames)]
#[serde(try_from = "String")]
#[strum(serialize_all = "lowercase")]
pub enum CheckScope {
    Device,
    Node,
}

impl TryFrom<String> for CheckScope {
    type Error = String;

    fn try_from(word: String) -> Result<Self, String> {
        accelmon_core::toml_file::choice(&word)
    }
}

/// The `[config]` table, as the JSON that the plugin gets.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "toml::Table")]
struct PluginConfig {
    value: serde_json::Value,
    json: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    #[serde(deserialize_with = "units::size")]
    pub memory: Option<ByteSize>,
    #[serde(deserialize_with = "units::duration")]
    pub cpu: Option<Duration>,
    #[serde(deserialize_with = "units::duration")]
    pub timeout: Option<Duration>,
}

/// What a plugin declares that it needs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Needs {
    pub grants: Vec<String>,
    pub paths: Vec<String>,
}

impl Default for Sidecar {
    fn default() -> Self {
        let config = PluginConfig::new(serde_json::json!({}));
        let limits = Limits::default();
        Self {
            plugin: None,
            enabled: true,
            every: None,
            level: None,
            scope: None,
            drains: None,
            export_measurements: None,
            grants: Vec::new(),
            read: Vec::new(),
            commands: CommandTable::new(),
            endpoints: EndpointTable::new(),
            config,
            output: None,
            limits,
        }
    }
}

impl Sidecar {
    pub fn has_reach(&self) -> bool {
        !self.commands.is_empty() || !self.endpoints.is_empty()
    }

    pub fn parse(path: &Path, bytes: &[u8], policy: &PluginPolicy) -> anyhow::Result<Self> {
        let sidecar: Self = accelmon_core::toml_file::parse_toml(path, bytes)?;
        sidecar.check(policy).with_context(|| path.display().to_string())?;
        Ok(sidecar)
    }

    /// Fills in what a built-in's preset gives and this does not, down to the top-level keys of `[config]`.
    pub fn or_defaults(mut self, defaults: &Self) -> Self {
        let keys = |config: &PluginConfig| config.value.as_object().cloned().unwrap_or_default();
        self.config = PluginConfig::new(keys(&defaults.config).into_iter().chain(keys(&self.config)).collect());
        Self {
            every: self.every.or(defaults.every),
            drains: self.drains.or(defaults.drains),
            export_measurements: self.export_measurements.or(defaults.export_measurements),
            ..self
        }
    }

    pub fn config_json(&self) -> &str {
        &self.config.json
    }

    pub fn config(&self) -> &serde_json::Value {
        &self.config.value
    }

    fn check(&self, policy: &PluginPolicy) -> anyhow::Result<()> {
        const RAISE: &str = "in [plugin_policy] of the main config";
        ensure!(self.every.is_none_or(|every| every >= MIN_EVERY), "every: the shortest period is {MIN_EVERY:?}");
        ensure!(self.level.is_none_or(|level| level <= 3), "level: levels are 0 to 3");
        if let Some(plugin) = &self.plugin {
            // Later errors quote the name, so it must not be a URL or a header.
            check_plugin_name(plugin.trim()).map_err(|rule| anyhow!("plugin: {rule}"))?;
        }
        for grant in &self.grants {
            ensure!(policy.grants.contains(grant), "grants: {grant} is not among the grants {RAISE}");
        }
        for path in &self.read {
            ensure!(is_plain(path), "read: each path must be absolute, and without \"..\"");
            let allowed = policy.read.iter().any(|folder| path.starts_with(folder));
            ensure!(allowed, "read: {} is outside {:?}; add it to read {RAISE}", path.display(), policy.read);
        }
        let Limits { memory, cpu, timeout } = self.limits;
        ensure!(memory <= Some(policy.memory), "limits.memory: the most is {}; raise memory {RAISE}", policy.memory);
        for (key, limit) in [("cpu", cpu), ("timeout", timeout)] {
            ensure!(limit != Some(Duration::ZERO), "limits.{key}: must be more than zero");
            let most = humantime::format_duration(policy.timeout);
            ensure!(limit <= Some(policy.timeout), "limits.{key}: the most is {most}; raise timeout {RAISE}");
        }
        Ok(())
    }

    /// Fails if it has a key that means nothing for this kind of plugin, since the operator expects it to.
    pub fn check_kind(&self, kind: PluginKind) -> anyhow::Result<()> {
        let keys = [
            ("level", self.level.is_some()),
            ("scope", self.scope.is_some()),
            ("drains", self.drains.is_some()),
            ("export_measurements", self.export_measurements.is_some()),
        ];
        for (key, is_set) in keys {
            ensure!(!is_set || kind == PluginKind::Diagnostic, "{key}: it is for diagnostics, and this is a {kind}");
        }
        Ok(())
    }

    /// Fails with the exact lines that would grant what is missing.
    pub fn check_needs(&self, name: &str, needs: &Needs) -> anyhow::Result<()> {
        let mut grants = self.grants.clone();
        let mut read = self.read.clone();
        for need in &needs.grants {
            let grant =
                need.parse().ok().with_context(|| format!("it needs the grant {need:?}, unknown to this host"))?;
            if !grants.contains(&grant) {
                grants.push(grant);
            }
        }
        for need in needs.paths.iter().map(Path::new) {
            ensure!(is_plain(need), "it asks to read {need:?}, which is not a plain absolute path");
            if !read.iter().any(|granted| need.starts_with(granted)) {
                read.push(need.to_owned());
            }
        }
        let mut lines = String::new();
        if grants != self.grants {
            let grants: Vec<_> = grants.iter().map(Grant::to_string).collect();
            lines += &format!("\ngrants = {}", toml::Value::from(grants));
        }
        if read != self.read {
            let paths: Vec<_> = read.iter().map(|path| path.display().to_string()).collect();
            lines += &format!("\nread = {}", toml::Value::from(paths));
        }
        ensure!(lines.is_empty(), "it lacks a grant; put this at the top of {name}.toml:{lines}");
        Ok(())
    }
}

fn is_plain(path: &Path) -> bool {
    path.is_absolute() && path.components().all(|part| part != Component::ParentDir)
}

impl PluginConfig {
    fn new(value: serde_json::Value) -> Self {
        Self { json: value.to_string(), value }
    }
}

impl TryFrom<toml::Table> for PluginConfig {
    type Error = String;

    fn try_from(table: toml::Table) -> Result<Self, String> {
        to_json(toml::Value::Table(table)).map(Self::new)
    }
}

/// Serde alone would turn a date into a private object, and NaN into null.
fn to_json(value: toml::Value) -> Result<serde_json::Value, String> {
    use toml::Value::*;
    Ok(match value {
        String(text) => text.into(),
        Integer(number) => number.into(),
        Float(number) if number.is_finite() => number.into(),
        Float(number) => return Err(format!("{number} cannot be passed to a plugin")),
        Boolean(flag) => flag.into(),
        Datetime(time) => time.to_string().into(),
        Array(items) => items.into_iter().map(to_json).collect::<Result<_, _>>()?,
        Table(table) => {
            let entry = |(key, value)| to_json(value).map_err(|why| format!("{key}: {why}")).map(|json| (key, json));
            table.into_iter().map(entry).collect::<Result<_, _>>()?
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Sidecar, String> {
        Sidecar::parse(Path::new("x.toml"), text.as_bytes(), &PluginPolicy::default())
            .map_err(|error| format!("{error:#}"))
    }

    #[test]
    fn a_file_from_windows_reads_like_a_clean_one() {
        let clean = parse("every = \"2s\"\n[config]\nsince = 2027-01-02\nlimit = 9.5\n").unwrap();
        assert_eq!(clean.config_json(), r#"{"limit":9.5,"since":"2027-01-02"}"#);
        assert_eq!(parse("\u{feff} every = \"2s\" \r\n[config]\r\nsince = 2027-01-02\r\nlimit = 9.5"), Ok(clean));
    }

    #[test]
    fn errors_name_the_place_and_the_cause() {
        for (text, expected) in [
            ("\n[limits]\nmemroy = 1", "x.toml:3: limits.memroy: unknown field"),
            ("\nevery = 10s", "x.toml:2: every: "),
            ("grants = [\"sockets\"]", "x.toml:1: grants[0]: unknown variant"),
            ("read = [\"/etc\"]", "/etc is outside"),
            ("read = [\"/system\"]", "/system is outside"),
            ("read = [\"/sys/../etc\"]", "without \"..\""),
            ("[limits]\nmemory = \"2GiB\"", "limits.memory: the most is 1.0 GiB"),
            ("[config]\nlimit = nan", "limit: NaN cannot"),
        ] {
            let error = parse(text).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }
}
