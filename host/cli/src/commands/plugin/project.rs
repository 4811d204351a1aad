//! A plugin's source folder, and the file in it that says how to build it.

use accelmon_core::toml_file::parse_toml;
use accelmon_runtime::{MAX_NAME_BYTES, PluginKind, check_plugin_name};
use anyhow::Context;
use serde::{Deserialize, Serialize};
use std::path::Path;

pub const MANIFEST: &str = "accelmon-project.toml";

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Project {
    pub name: String,
    pub kind: PluginKind,
    pub language: Language,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, clap::ValueEnum, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Language {
    Rust,
    C,
    #[value(alias = "c++")]
    Cpp,
    Zig,
    #[value(alias = "golang")]
    Go,
    #[value(alias = "py")]
    Python,
    #[value(alias = "javascript")]
    Js,
    #[value(alias = "typescript")]
    Ts,
}

impl Project {
    /// Names it after its folder, in the characters that both accelmon and cargo allow.
    pub fn for_folder(folder: &Path, kind: PluginKind, language: Language) -> Self {
        let folder = folder.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
        let words = folder.split(|character: char| !character.is_ascii_alphanumeric() && character != '_');
        let mut name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
        name.truncate(MAX_NAME_BYTES);
        // The sidecar of a plugin with the manifest's name would be the manifest.
        let unusable = name.is_empty() || format!("{name}.toml") == MANIFEST;
        Self { name: if unusable { format!("my-{kind}") } else { name }, kind, language }
    }

    pub fn read(folder: &Path) -> anyhow::Result<Self> {
        let path = folder.join(MANIFEST);
        let bytes = std::fs::read(&path)
            .with_context(|| format!("cannot read {}, which `accelmon plugin new` writes", path.display()))?;
        let project: Self = parse_toml(&path, &bytes)?;
        check_plugin_name(&project.name).with_context(|| format!("{}: name", path.display()))?;
        Ok(project)
    }

    pub fn file_name(&self) -> String {
        format!("{}.wasm", self.name)
    }

    /// The file that the author edits.
    pub fn source(&self) -> &'static str {
        match self.language {
            Language::Rust => "src/lib.rs",
            Language::C => "plugin.c",
            Language::Cpp => "plugin.cpp",
            Language::Zig => "plugin.zig",
            Language::Go => "plugin.go",
            Language::Python => "plugin.py",
            Language::Js => "plugin.js",
            Language::Ts => "plugin.ts",
        }
    }

    /// The command that runs the unit tests in the project's folder, for a language that has a fake host.
    pub fn unit_test_command(&self) -> Option<&'static str> {
        match self.language {
            Language::Rust => Some("cargo test"),
            Language::Python => Some("python3 -m unittest"),
            Language::Js => Some("node --test"),
            Language::Ts => Some("npm test"),
            Language::C | Language::Cpp | Language::Zig | Language::Go => None,
        }
    }
}

/// A path as a word of a command for the user to paste.
pub fn shell_word(path: &Path) -> String {
    let text = path.to_string_lossy();
    let text = if text.starts_with('-') { format!("./{text}") } else { text.into() };
    shlex::try_quote(&text).expect("a path holds no NUL").into()
}
