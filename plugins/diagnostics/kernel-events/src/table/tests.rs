use super::*;
use std::fs;

const KERNEL_LINES_VARIABLE: &str = "ACCELMON_KERNEL_LINES";
const XID_79: &str = "NVRM: Xid (PCI:0000:3b:00): 79, pid=7, name=train, GPU has fallen off the bus.";

fn table(toml: &str) -> Result<Table, String> {
    #[derive(serde::Deserialize)]
    struct Config {
        #[serde(default)]
        rules: Vec<SiteRule>,
    }
    Table::new(toml::from_str::<Config>(toml).map_err(|error| error.to_string())?.rules)
}

fn classify(text: &str) -> Option<Finding> {
    Table::new(Vec::new()).unwrap().classify(text)
}

#[test]
fn each_built_in_rule_is_the_first_to_match_its_example() {
    assert_eq!(built_in::rules().count(), built_in::EXAMPLES.len());
    for (rule, example) in built_in::rules().zip(built_in::EXAMPLES) {
        let found = built_in::find(&Line::new(example));
        assert!(found.is_some_and(|(found, _)| std::ptr::eq(found, rule)), "{example}");
    }
}

#[test]
fn each_line_gets_its_class_kind_action_and_flags() {
    for row in include_str!("test_lines.tsv").lines().filter(|row| !row.is_empty() && !row.starts_with('#')) {
        let (expected, line) = row.split_once('\t').unwrap();
        assert_eq!(classify(line).map_or("none".into(), summary), expected, "{line}");
    }
}

fn summary(finding: Finding) -> String {
    let mut words = vec![finding.class.name().to_owned(), finding.kind];
    words.extend(finding.action.map(|action| format!("{action:?}").to_lowercase()));
    if finding.only_accelerators {
        words.push("only_accelerators".into());
    }
    if finding.once {
        words.push("once".into());
    }
    if finding.standing {
        words.push("standing".into());
    }
    words.join(" ")
}

/// `once` drops a repeat even after the first has been acknowledged.
#[test]
fn a_fault_counts_once_only_if_its_line_restates_a_lasting_state() {
    for (rule, example) in built_in::rules().zip(built_in::EXAMPLES) {
        if rule.once == Some(true) && matches!(rule.class, Class::Hardware | Class::Suspect) {
            assert_eq!(rule.standing, Some(true), "{example}");
        }
    }
}

#[test]
fn messages_and_codes_come_from_the_line() {
    for (line, code, message) in [
        (XID_79, Some(79), "Xid 79: the GPU has fallen off the bus"),
        ("NVRM: GPU 0000:3b:00.0: GPU has fallen off the bus.", Some(79), "Xid 79: the GPU has fallen off the bus"),
        ("amdgpu 0000:0c:00.0: ring sdma1 timeout, signaled seq=1", None, "ring sdma1 timed out"),
        (
            "amdgpu: 4 uncorrectable hardware errors detected in UMC block",
            None,
            "uncorrected errors in the umc block: 4",
        ),
        ("dcmi: fault 0x80818C00 raised, severity 1: hot", Some(0x8081_8c00), "critical fault 0x80818c00: hot"),
        ("dcmi: fault 0x80818C00 present, severity 1: hot", Some(0x8081_8c00), "critical fault 0x80818c00: hot"),
    ] {
        let finding = classify(line).unwrap();
        assert_eq!(finding.code, code, "{line}");
        assert_eq!(finding.message, message);
    }
    let long = format!("dcmi: fault 0x1 raised, severity 0: {}", "温".repeat(1000));
    assert!(classify(&long).unwrap().message.len() <= 300);
}

#[test]
fn a_line_without_an_address_names_its_vendor() {
    let vendor = |line| classify(line).unwrap().vendor.unwrap();
    assert_eq!(vendor("[drm:amdgpu_job_timedout [amdgpu]] *ERROR* GPU Recovery Failed: -5"), "amd");
    assert_eq!(vendor("NVRM: knvlinkSetDegradedMode_IMPL: GPU1 marked Degraded."), "nvidia");
    assert_eq!(vendor("dcmi: fault 0x1 raised, severity 0: text"), "huawei");
}

/// A user chooses the 15 bytes of a process's name and all of a file's name, and can make the kernel print both.
#[test]
fn names_of_processes_and_files_forge_nothing() {
    for example in built_in::EXAMPLES {
        for (start, rest) in (1..=15).map(|length| example.split_at(length)) {
            for line in [
                format!("{start}[7]: segfault at 0 ip 1 sp 2 error 4 in {rest}[400000+1000]"),
                format!("{start}[7]: segfault at 0 ip 1 sp 2 error 4 in {example}[400000+1000]"),
                format!("{start}: page allocation failure: order:4, cpuset={rest}"),
            ] {
                assert_eq!(classify(&line), None, "{line}");
            }
        }
        for (start, _) in example.char_indices() {
            let name = &example[start..example.len().min(start + 15)];
            let xid = format!("NVRM: Xid (PCI:0000:3b:00): 31, pid=7, name={name}, Ch 8");
            assert_eq!(classify(&xid).unwrap().class, FaultClass::Application, "{xid}");
            let process = format!("amdgpu 0000:0c:00.0: amdgpu:  Process {name} pid 7 thread {name} pid 7");
            assert_eq!(classify(&process), None, "{process}");
        }
    }
}

#[test]
fn a_sites_rule_needs_only_a_pattern_and_a_class() {
    let table = table("[[rules]]\nmatch = 'LustreError: .* was evicted'\nclass = ' Suspect '").unwrap();
    let finding = table.classify("x LustreError: alice's client was evicted by OST1").unwrap();
    assert_eq!(finding.message, "the kernel log has a line that matches 'LustreError: .* was evicted'");
    assert_eq!(summary(finding), "suspect site");
    assert_eq!(table.classify("LustreError: all is well"), None);
    assert_eq!(table.classify(XID_79), classify(XID_79));
}

#[test]
fn a_sites_rule_can_give_every_key() {
    let rules = r#"
        [[rules]]
        match = '(?i)%{device}port (?P<port>\w+) error (?P<code>\d+)'
        codes = [7]
        class = "HARDWARE"
        kind = "nic"
        message = "port {port:lower} has failed"
        action = " Replace"
        vendor = "NVIDIA"
        only_accelerators = true
        once = true
        standing = true
        source = "a ticket"
        example = "nic 0000:01:00.0: Port A error 7"
    "#;
    let table = table(rules).unwrap();
    let finding = table.classify("nic 0000:01:00.0: PORT B error 7").unwrap();
    assert_eq!(finding.message, "port b has failed");
    assert_eq!(finding.code, Some(7));
    assert_eq!(finding.vendor.as_deref(), Some("nvidia"));
    assert_eq!(summary(finding), "hardware nic replace only_accelerators once standing");
    assert_eq!(table.classify("nic 0000:01:00.0: PORT B error 8"), None);
}

#[test]
fn a_sites_rule_inherits_what_it_leaves_out() {
    let with = |keys: &str| table(&format!("[[rules]]\nmatch = 'Xid .*: 79,'\n{keys}")).unwrap().classify(XID_79);
    let built_in = classify(XID_79).unwrap();
    assert_eq!(with("class = 'suspect'"), Some(Finding { class: FaultClass::Suspect, ..built_in.clone() }));
    assert_eq!(with("class = 'notice'"), Some(Finding { class: FaultClass::Notice, action: None, ..built_in.clone() }));
    assert_eq!(
        with("class = 'hardware'\naction = 'replace'"),
        Some(Finding { action: Some(Action::Replace), ..built_in })
    );
    assert_eq!(with("class = 'ignore'"), None);
}

#[test]
fn the_first_of_a_sites_rules_wins() {
    let table =
        table("rules = [{ match = 'disk a', class = 'ignore' }, { match = 'disk', class = 'notice' }]").unwrap();
    assert_eq!(table.classify("disk a"), None);
    assert_eq!(table.classify("disk b").unwrap().class, FaultClass::Notice);
}

#[test]
fn a_site_can_copy_the_built_in_rules() {
    let copy = table(include_str!("../../rules/nvidia-xid.toml")).unwrap();
    for example in built_in::EXAMPLES {
        assert_eq!(copy.classify(example), classify(example));
    }
}

#[test]
fn an_error_names_the_rule_and_the_problem() {
    let too_long = format!("match = '{}', class = 'notice'", "a".repeat(1001));
    for (keys, problem) in [
        ("match = 'a(', class = 'notice'", "not a usable regular expression"),
        ("match = '(a{500}){500}', class = 'notice'", "size limit"),
        ("match = 'a|', class = 'hardware'", "matches empty text"),
        ("match = '%{gpu}', class = 'notice'", "unknown fragment \"gpu\"; use one of amdgpu, "),
        ("match = 'a', class = 'fatal'", "unknown class \"fatal\"; use one of hardware, "),
        ("match = 'a', class = 'notice', action = 'drain'", "unknown action"),
        ("match = 'a', class = 'notice', vendor = 'acme'", "unknown vendor"),
        ("match = 'a', class = 'notice', kind = 'Two words'", "lower-case letters"),
        ("match = 'a', class = 'notice', codes = [1]", "needs a group"),
        ("match = 'a', class = 'notice', codes = []", "codes is empty"),
        ("match = 'a', class = 'notice', message = '{b}'", "has no group"),
        ("match = 'a', class = 'notice', example = 'b'", "does not match its example"),
        (&too_long, "longer than 1000 bytes"),
    ] {
        let error = table(&format!("rules = [{{ match = 'ok', class = 'notice' }}, {{ {keys} }}]")).err().unwrap();
        assert!(error.starts_with("rule 2 (match = '") && error.contains(problem), "{error}");
    }
    let misspelt = table("rules = [{ match = 'a', class = 'notice', knid = 'x' }]");
    assert!(misspelt.err().unwrap().contains("unknown field `knid`"));
    let too_many = table(&"[[rules]]\nmatch = 'a'\nclass = 'notice'\n".repeat(MAX_SITE_RULES + 1));
    assert!(too_many.err().unwrap().contains("the limit is 200"));
}

#[test]
fn the_search_for_fixed_text_never_hides_a_match() {
    const SYNTAX: &[&str] = &[
        "aaa",
        "aab",
        "bbb",
        "b",
        "AAA",
        "|",
        "(",
        "(?:",
        "(?P<n>",
        "(?i)",
        "(?i:",
        ")",
        ")",
        "?",
        "*",
        "+",
        "{0,2}",
        "[",
        "[^",
        "]",
        "[ab]",
        "[]a]",
        "[[:alpha:]]",
        ".",
        "^",
        "$",
        r"\w",
        r"\b",
        r"\b{start}",
        r"\x61",
        r"\.",
        r"\(",
        r"\|",
        "}",
        "-",
    ];
    const TEXT: &[&str] = &["aaa", "aab", "bbb", "a", "b", "AAA", ".", "(", "|", "]", "}", "-", " "];
    let mut random = fastrand::Rng::with_seed(1);
    let mut join = |pieces: &[&str]| -> String {
        let count = random.usize(1..7);
        (0..count).map(|_| pieces[random.usize(..pieces.len())]).collect()
    };
    let mut filtered_matches = 0;
    for _ in 0..20_000 {
        let pattern = join(SYNTAX);
        let Ok(regex) = regex_lite::Regex::new(&pattern) else { continue };
        let required = literals::required(&pattern);
        if required.is_empty() {
            continue;
        }
        for text in (0..20).map(|_| join(TEXT)).filter(|text| regex.is_match(text)) {
            assert!(Line::new(&text).holds(&required), "{pattern} matches {text}, but requires {required:?}");
            filtered_matches += 1;
        }
    }
    assert!(filtered_matches > 1000, "{filtered_matches}");
}

/// The file has a heading, and then a source, a line and a class in each row.
#[test]
fn lines_from_public_reports_get_their_class() {
    const GPU: &str = "0000:3b:00.0";
    let Some(path) = accelmon_skip::path_or_skip(KERNEL_LINES_VARIABLE) else { return };
    let mut wrong = Vec::new();
    for row in fs::read_to_string(path).unwrap().lines().skip(1) {
        let columns: Vec<_> = row.split('\t').collect();
        let line = columns[1].replace("{PCI}", GPU).replace("{XIDPCI}", GPU.trim_end_matches(".0"));
        let finding = classify(&line).filter(|finding| !finding.only_accelerators || line.contains(GPU));
        let class = finding.map_or("none", |finding| finding.class.name());
        if class != columns[2] {
            wrong.push(format!("{class}, not {}: {line}", columns[2]));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
