//! Holds the manual's reference to what the config really takes.

use super::Config;
use accelmon_drivers::vendor::ConfigFile;
use std::collections::BTreeSet;
use std::path::Path;

fn parse(text: &str) -> anyhow::Result<Config> {
    let config = Config::parse(&ConfigFile { path: Path::new("config.toml"), bytes: text.as_bytes(), overrides: &[] })?;
    Ok(Config { as_written: toml::Table::new(), ..config })
}

fn reference() -> &'static str {
    include_str!("../../../../docs/configuration.md").split("```").nth(1).unwrap().strip_prefix("toml").unwrap()
}

/// The reference with its commented-out keys restored. Those have no default, and start with a `#` and no space.
fn whole_reference() -> toml::Table {
    let lines =
        reference().lines().map(|line| line.strip_prefix('#').filter(|rest| !rest.starts_with(' ')).unwrap_or(line));
    lines.collect::<Vec<_>>().join("\n").parse().unwrap()
}

/// Asks the parser, which lists a table's keys when it refuses one.
fn accepted_keys(header: &str) -> BTreeSet<String> {
    let refusal = parse(&format!("{header}\nunheard_of = 1")).unwrap_err();
    refusal.to_string().split('`').skip(3).step_by(2).map(String::from).collect()
}

fn check_keys(path: &str, header: &str, table: &toml::Table) {
    assert_eq!(table.keys().cloned().collect::<BTreeSet<_>>(), accepted_keys(header), "in {header:?}");
    for (key, value) in table {
        let inner = format!("{path}{key}");
        if let Some(table) = value.as_table() {
            check_keys(&format!("{inner}."), &format!("[{inner}]"), table);
        } else if let Some(table) = value.get(0).and_then(toml::Value::as_table) {
            check_keys(&format!("{inner}."), &format!("[[{inner}]]"), table);
        }
    }
}

#[test]
fn the_reference_has_every_key_and_no_other() {
    check_keys("", "", &whole_reference());
    parse(&whole_reference().to_string()).unwrap();
}

#[test]
fn the_reference_shows_the_real_defaults() {
    assert_eq!(format!("{:#?}", parse(reference()).unwrap()), format!("{:#?}", parse("").unwrap()));
}
