//! The dashboard and alert rules of `examples/monitoring`, with real Prometheus and promtool.

use crate::servers::Server;
use accelmon_harness::{Outcome, Site, eventually, free_address, repository};
use serde_json::Value;
use std::collections::BTreeSet;
use std::process::Command;

fn example(file: &str) -> String {
    std::fs::read_to_string(repository().join("examples/monitoring").join(file)).unwrap()
}

fn promtool(arguments: &[&str]) -> Outcome {
    Outcome::of(Command::new("promtool").args(arguments).current_dir(repository().join("examples/monitoring")))
}

#[test]
fn each_alert_fires_and_stays_quiet() {
    promtool(&["check", "rules", "--lint-fatal", "alerts.yml"]).expect(0, "SUCCESS");
    promtool(&["test", "rules", "alerts.test.yml"]).expect(0, "SUCCESS");
    let rules = example("alerts.yml");
    let tests = example("alerts.test.yml");
    let tests = Vec::from_iter(tests.split_whitespace()).join(" ");
    let alerts: Vec<_> = rules.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")).collect();
    assert!(!alerts.is_empty());
    for alert in alerts {
        assert!(tests.contains(&format!("alertname: {alert} exp_alerts: - ")), "no test has {alert} fire");
        assert!(tests.contains(&format!("alertname: {alert}, exp_alerts: []")), "no test has {alert} stay quiet");
    }
}

#[test]
fn the_demo_answers_every_panel_and_has_every_metric_of_the_rules() {
    let site = Site::new();
    // Sinks, owners and incidents have series only while there are any.
    site.put("jsonl.toml", "[output]\nfile = \"samples.jsonl\"");
    let daemon = site.serve(&["--demo"]);
    site.run(&["job", "start", "training", "--devices", "0-3"]).expect(0, "");
    site.run(&["demo", "inject", "2", "ecc"]).expect(0, "");
    let prometheus = Server::prometheus(&site, &free_address(), Some(&daemon.address));
    let await_data = |query: &str| {
        let variables = [("$instance", daemon.address.as_str()), ("$device", "(1|2)"), ("$__rate_interval", "1m")];
        let query = variables.iter().fold(query.to_owned(), |query, (name, value)| query.replace(name, value));
        eventually(&format!("data for {query}"), || prometheus.query(&query).is_some_and(f64::is_finite));
    };

    let dashboard: Value = serde_json::from_str(&example("dashboard.json")).unwrap();
    for panel in dashboard["panels"].as_array().unwrap().iter().filter(|panel| panel["type"] != "row") {
        assert_eq!(panel["datasource"]["uid"], "${datasource}", "{}", panel["title"]);
        for target in panel["targets"].as_array().unwrap() {
            let query = target["expr"].as_str().unwrap();
            assert!(query.contains("$instance"), "{query} ignores the chosen instance");
            await_data(query);
        }
    }
    for variable in dashboard["templating"]["list"].as_array().unwrap().iter().filter(|one| one["type"] == "query") {
        let arguments = variable["query"].as_str().unwrap().strip_prefix("label_values(").unwrap();
        let (series, label) = arguments.trim_end_matches(')').rsplit_once(", ").unwrap();
        await_data(&format!("{series} and on ({label}) {{{label}=~\".+\"}}"));
    }

    let rules = example("alerts.yml");
    let words = rules.split(|character: char| !character.is_alphanumeric() && character != '_');
    let metrics = BTreeSet::from_iter(words.filter(|word| word.starts_with("accel_") || word.starts_with("accelmon_")));
    assert!(metrics.contains("accel_up"), "{metrics:?}");
    metrics.into_iter().for_each(await_data);
}
