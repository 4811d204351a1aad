//! Configs, sidecars and projects.

use crate::text::clip;
use anyhow::{Context, anyhow};
use serde::de::DeserializeOwned;
use std::path::Path;
use std::str::FromStr;
use strum::VariantNames;

/// Parses a TOML file's bytes. An error names the file, the line and the key, and never quotes the file.
pub fn parse_toml<T: DeserializeOwned>(path: &Path, bytes: &[u8]) -> anyhow::Result<T> {
    let text = str::from_utf8(bytes).with_context(|| format!("{} is not UTF-8 text", path.display()))?;
    let locate = |key: String, error: &toml::de::Error| {
        let line = error.span().map_or(1, |span| bytes[..span.start].iter().filter(|&&byte| byte == b'\n').count() + 1);
        anyhow!("{}:{line}: {key}{}", path.display(), error.message().trim_end())
    };
    let document = toml::Deserializer::parse(text).map_err(|error| locate(key_on_line(text, &error), &error))?;
    serde_path_to_error::deserialize(document).map_err(|error| locate(format!("{}: ", error.path()), error.inner()))
}

/// One of an enum's names, in any letter case.
pub fn choice<T: FromStr + VariantNames>(word: &str) -> Result<T, String> {
    let unknown = |_| format!("unknown variant `{}`, expected one of {}", clip(word, 64), T::VARIANTS.join(", "));
    word.trim().to_lowercase().parse().map_err(unknown)
}

/// A syntax error comes before any key has been parsed.
fn key_on_line(text: &str, error: &toml::de::Error) -> String {
    let start = error.span().and_then(|span| text.get(..span.start)?.rfind('\n')).map_or(0, |newline| newline + 1);
    let key = text[start..].lines().next().and_then(|line| line.split_once('='));
    key.map(|(key, _)| format!("{}: ", clip(key.trim(), 64))).unwrap_or_default()
}
