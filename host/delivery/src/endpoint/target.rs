//! Joins a guest's path to an endpoint's URL.
//!
//! Servers differ in what they decode and normalise. So nothing is normalised here, and whatever one of them might read
//! as a way out is refused.

use crate::http::MIN_SECRET_PART_BYTES;
use anyhow::{Context, ensure};
use http::Uri;
use percent_encoding::percent_decode_str;

const MAX_PATH_BYTES: usize = 4096;
/// What a segment of a path may hold as it is, beside letters and digits.
const SEGMENT_PUNCTUATION: &[u8] = b"-._~!$&'()*+,=:%";
/// What a segment may not hold even encoded, since a server or a proxy may decode before it splits.
const NEVER_ENCODED: &[u8] = b"./\\%;?#";

/// The path and query to ask for. No error quotes the URL.
pub fn join(url: &Uri, wanted: &str) -> anyhow::Result<String> {
    let (path, query) = wanted.split_once('?').unwrap_or((wanted, ""));
    let own_query = url.query().unwrap_or_default();
    ensure!(wanted.len() <= MAX_PATH_BYTES, "the path is not allowed: it has more than {MAX_PATH_BYTES} bytes");
    check_path(path).and_then(|()| check_query(query, own_query)).context("the path is not allowed")?;
    let mut target = join_paths(url.path(), path);
    let queries: Vec<_> = [own_query, query].into_iter().filter(|query| !query.is_empty()).collect();
    if !queries.is_empty() {
        target.push('?');
        target.push_str(&queries.join("&"));
    }
    Ok(target)
}

/// The parts of the URL's own query that may be credentials.
pub fn query_secrets(url: &Uri) -> Vec<String> {
    let pairs = url.query().unwrap_or_default().split('&');
    let parts = pairs.flat_map(|pair| [pair, pair.split_once('=').unwrap_or_default().1]);
    parts.filter(|part| part.len() >= MIN_SECRET_PART_BYTES).flat_map(|part| [part.into(), decode(part)]).collect()
}

fn join_paths(own: &str, path: &str) -> String {
    if path.is_empty() {
        return own.into();
    }
    let own = own.trim_end_matches('/');
    let is_whole = path.strip_prefix(own).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
    if is_whole { path.into() } else { format!("{own}/{}", path.trim_start_matches('/')) }
}

fn check_path(path: &str) -> anyhow::Result<()> {
    ensure!(!path.contains("//"), "it has \"//\", but must be a path below the endpoint's URL");
    for segment in path.split('/') {
        for byte in segment.bytes() {
            let is_plain = byte.is_ascii_alphanumeric() || SEGMENT_PUNCTUATION.contains(&byte);
            ensure!(is_plain, "it has the character '{}'", byte.escape_ascii());
        }
        for escape in segment.split('%').skip(1) {
            let digits = escape.get(..2).filter(|digits| digits.bytes().all(|digit| digit.is_ascii_hexdigit()));
            let byte = digits.and_then(|digits| u8::from_str_radix(digits, 16).ok());
            let is_harmless = byte.is_some_and(|byte| matches!(byte, b' '..=b'~') && !NEVER_ENCODED.contains(&byte));
            ensure!(
                is_harmless,
                "it has an escape that is malformed, or stands for a separator or for no printable ASCII"
            );
        }
        // Some servers drop the spaces and dots at a segment's ends.
        let decoded = decode(segment);
        let is_only_dots = decoded.contains('.') && decoded.trim_matches(['.', ' ', '+']).is_empty();
        ensure!(!is_only_dots, "it has \".\" or \"..\"");
    }
    Ok(())
}

fn check_query(query: &str, own_query: &str) -> anyhow::Result<()> {
    for byte in query.bytes() {
        // Some servers take a semicolon for an ampersand.
        ensure!(byte.is_ascii_graphic() && !b"#;\\".contains(&byte), "it has the character '{}'", byte.escape_ascii());
    }
    let own_names: Vec<_> = parameter_names(own_query).map(|name| comparable(&name)).collect();
    for name in parameter_names(query) {
        ensure!(!own_names.contains(&comparable(&name)), "its query sets a parameter that the endpoint's URL sets");
        // Several web frameworks let this parameter replace the request's method.
        ensure!(!name.trim().eq_ignore_ascii_case("_method"), "its query sets the method");
    }
    Ok(())
}

fn parameter_names(query: &str) -> impl Iterator<Item = String> {
    let pairs = query.split(['&', ';']).filter(|pair| !pair.is_empty());
    pairs.map(|pair| decode(pair.split('=').next().unwrap_or_default()))
}

/// One server or another takes `DB`, `db[]`, `+db` and `db%00x` for `db`, and `a.b` for `a_b`.
fn comparable(name: &str) -> String {
    let stem = name.trim_start_matches('[').split(['[', '\0', '=']).next().unwrap_or_default();
    stem.to_lowercase().chars().filter(|character| character.is_alphanumeric()).collect()
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_appended_unless_it_begins_with_the_whole_of_the_urls() {
        for (url, path, expected) in [
            ("http://bmc/redfish/v1", "", "/redfish/v1"),
            ("http://bmc/redfish/v1/", "", "/redfish/v1/"),
            ("http://bmc/redfish/v1", "Chassis/", "/redfish/v1/Chassis/"),
            ("http://bmc/redfish/v1/", "/Chassis", "/redfish/v1/Chassis"),
            ("http://bmc/redfish/v1/", "/redfish/v1", "/redfish/v1"),
            ("http://bmc/redfish/v1", "/redfish/v1/Chassis/System.Embedded.1", "/redfish/v1/Chassis/System.Embedded.1"),
            ("http://bmc/redfish/v1", "/redfish/v10", "/redfish/v1/redfish/v10"),
            ("http://bmc/redfish/v1", "/redfish", "/redfish/v1/redfish"),
            ("http://bmc", "Fan%201?$expand=.", "/Fan%201?$expand=."),
            ("http://bmc", ".other:80", "/.other:80"),
            ("http://db/query?db=gpus", "?q=a%2Fb&dbx=1", "/query?db=gpus&q=a%2Fb&dbx=1"),
        ] {
            assert_eq!(join(&url.parse().unwrap(), path).unwrap(), expected);
        }
    }
}
