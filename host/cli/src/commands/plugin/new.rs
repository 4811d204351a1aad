//! `accelmon plugin new`.

use super::project::{Language, Project, shell_word};
use super::{scaffold, toolchain};
use crate::output;
use accelmon_runtime::PluginKind;
use anyhow::{Context, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct New {
    /// A new or empty folder, which also names the plugin
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// A check, a computed field or an export format
    #[arg(long, ignore_case = true, value_parser = kinds())]
    kind: PluginKind,
    /// The language to write it in
    #[arg(long = "lang", ignore_case = true, value_name = "LANG")]
    language: Language,
}

impl New {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let folder = &self.folder;
        let shown = self.folder.display();
        fs::create_dir_all(folder).with_context(|| format!("cannot make the folder {shown}"))?;
        let mut entries = fs::read_dir(folder).with_context(|| format!("cannot read {shown}"))?.flatten();
        // A repository that was just made or cloned has nothing to overwrite.
        ensure!(entries.all(|entry| entry.file_name() == ".git"), "{shown} is not empty; name a new or empty folder");
        let project = Project::for_folder(&folder.canonicalize()?, self.kind, self.language);
        scaffold::write_template(&project, folder)?;
        scaffold::provide_sdk(&project, folder)?;

        let missing = toolchain::missing(&project, folder);
        let mut commands: Vec<_> = missing.into_iter().map(|piece| piece.install).collect();
        commands.push(format!("accelmon plugin build {}", shell_word(folder)));
        commands.push(format!("accelmon plugin test {}", shell_word(&folder.join(project.file_name()))));
        let source = folder.join(project.source());
        output::lines(&format!("The {} {} is in {}.", project.kind, project.name, source.display()));
        output::section("Next:", &commands.join("\n"));
        Ok(ExitCode::SUCCESS)
    }
}

fn kinds() -> impl TypedValueParser<Value = PluginKind> {
    PossibleValuesParser::new(["diagnostic", "derivation", "sink"]).try_map(|kind| kind.to_lowercase().parse())
}
