//! Parses the TOML of configs, sidecars and projects, with errors that never reveal a secret.

use anyhow::{Context, anyhow};
use serde::de::DeserializeOwned;
use serde_path_to_error::Segment;
use std::path::Path;
use std::str::FromStr;
use strum::VariantNames;

const HIDDEN: &str = "(hidden)";
const MAX_KEY_BYTES: usize = 32;

/// Parses a TOML file's bytes. An error names the file, the line and the key, and never quotes a value.
pub fn parse_toml<T: DeserializeOwned>(path: &Path, bytes: &[u8]) -> anyhow::Result<T> {
    parse_toml_without(path, bytes, &[])
}

/// Like [`parse_toml`], for a file whose top-level `other_keys` are read by somebody else.
pub fn parse_toml_without<T: DeserializeOwned>(path: &Path, bytes: &[u8], other_keys: &[&str]) -> anyhow::Result<T> {
    let text = str::from_utf8(bytes).with_context(|| format!("{} is not UTF-8 text", path.display()))?;
    let locate = |key: String, error: &toml::de::Error| {
        let line = error.span().map_or(1, |span| bytes[..span.start].iter().filter(|&&byte| byte == b'\n').count() + 1);
        format!("{}:{line}: {key}{}", path.display(), hide_values(error.message().trim_end()))
    };
    let mut document =
        toml::de::DeTable::parse(text).map_err(|error| anyhow!(locate(key_on_line(text, &error), &error)))?;
    for &key in other_keys {
        document.get_mut().remove(key);
    }
    serde_path_to_error::deserialize(toml::Deserializer::from(document)).map_err(|error| {
        let mut message = locate(key_path(error.path()), error.inner());
        // The message ends with the keys that `T` takes, and the file takes the others too.
        if error.path().iter().count() == 1 && error.inner().message().starts_with("unknown field") {
            message.extend(other_keys.iter().map(|key| format!(", `{key}`")));
        }
        anyhow!(message)
    })
}

/// Parses one of an enum's names, in any letter case.
pub fn choice<T: FromStr + VariantNames>(word: &str) -> Result<T, String> {
    let unknown = |_| format!("unknown variant, expected one of {}", T::VARIANTS.join(", "));
    word.trim().to_lowercase().parse().map_err(unknown)
}

/// The key for a syntax error. The parser has no keys at that stage, so it is taken from the text of the line.
fn key_on_line(text: &str, error: &toml::de::Error) -> String {
    let start = error.span().and_then(|span| text.get(..span.start)?.rfind('\n')).map_or(0, |newline| newline + 1);
    let Some((key, value)) = text[start..].lines().next().and_then(|line| line.split_once('=')) else {
        return String::new();
    };
    // A token in Base64 that is pasted on a line of its own ends in equals signs.
    let is_token = !key.ends_with(' ') && value.trim_matches(['=', ' ', '"']).is_empty();
    if is_token || !looks_like_key(key.trim()) { String::new() } else { format!("{}: ", key.trim()) }
}

fn key_path(path: &serde_path_to_error::Path) -> String {
    let segments = path.iter().map(|segment| match segment {
        Segment::Seq { index } => format!("[{index}]"),
        Segment::Map { key } if looks_like_key(key) => format!(".{key}"),
        _ => format!(".{HIDDEN}"),
    });
    format!("{}: ", segments.collect::<String>().trim_start_matches('.'))
}

/// Whether text in a key's position is safe to quote. Anything else may be a pasted URL, header or token.
fn looks_like_key(text: &str) -> bool {
    text.len() <= MAX_KEY_BYTES && text.bytes().all(|byte| byte.is_ascii_alphabetic() || b"_-.".contains(&byte))
}

/// Takes out of one of serde's messages the value that it quotes, and keeps the cause.
pub fn hide_values(message: &str) -> String {
    let prefixes = ["invalid type: ", "invalid value: ", "unknown variant ", "unknown field "];
    let found = prefixes.into_iter().filter_map(|prefix| Some((message.find(prefix)?, prefix))).min();
    let Some((start, prefix)) = found else { return message.into() };
    let (before, rest) = message.split_at(start + prefix.len());
    let (subject, after) = rest.split_at(rest.rfind(", expected ").unwrap_or(rest.len()));
    let Some((kind, quoted)) = subject.split_once(['"', '`']) else { return message.into() };
    let word = quoted.split(['"', '`']).next().unwrap_or_default();
    if prefix == "unknown field " && looks_like_key(word) {
        return message.into();
    }
    format!("{before}{kind}{HIDDEN}{after}")
}

/// Hides every word that holds a URL, wherever in a sidecar it was put by mistake.
pub fn hide_urls(message: &str) -> String {
    let is_url = |word: &str| word.split_once("://").is_some_and(|(_, rest)| rest.starts_with(char::is_alphanumeric));
    message.split(' ').map(|word| if is_url(word) { HIDDEN } else { word }).collect::<Vec<_>>().join(" ")
}
