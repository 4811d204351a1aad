//! `accelmon plugin build`.

mod sources;

use super::project::Project;
use super::{scaffold, toolchain};
use crate::output;
use accelmon_runtime::{check_plugin_name, plugin_name};
use anyhow::{Context, bail, ensure};
use bytesize::ByteSize;
use sources::Sources;
use std::fs::{File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Build {
    /// A project from `accelmon plugin new`
    #[arg(value_name = "DIR", default_value = ".")]
    folder: PathBuf,
    /// The .wasm file, or a folder to put it in; a running daemon's is fine [default: DIR/NAME.wasm]
    #[arg(long, short, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Build again whenever a source changes, until interrupted
    #[arg(long, short)]
    watch: bool,
}

impl Build {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        if !self.watch {
            self.build()?;
            return Ok(ExitCode::SUCCESS);
        }
        // No edit of a source mends a wrong argument or a missing tool, so those end the command.
        self.prepare()?;
        loop {
            // They are listed first, so that an edit during the build leads to another.
            let sources = Sources::under(&self.folder);
            if let Err(error) = self.build() {
                output::note(&format!("{error:#}"));
            }
            output::lines(&format!("Watching {} for changes.", self.folder.display()));
            sources.await_change(&self.folder);
        }
    }

    /// Makes sure of all that a build needs, and returns the project and the file to write.
    fn prepare(&self) -> anyhow::Result<(Project, PathBuf)> {
        let project = Project::read(&self.folder)?;
        let destination = self.destination(&project)?;
        let missing = toolchain::missing(&project, &self.folder);
        if !missing.is_empty() {
            let lines = missing.iter().map(|piece| format!("{} is missing; run:\n  {}", piece.name, piece.install));
            bail!(lines.collect::<Vec<_>>().join("\n"));
        }
        scaffold::provide_sdk(&project, &self.folder)?;
        Ok((project, destination))
    }

    fn build(&self) -> anyhow::Result<()> {
        let (project, destination) = self.prepare()?;
        let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
        let built = toolchain::build(&project, &self.folder.canonicalize()?, &scratch.path().join("plugin.wasm"))?;
        let size = install(&built, &destination).with_context(|| format!("cannot write {}", destination.display()))?;
        output::lines(&format!("Built {} ({size}).", destination.display()));
        Ok(())
    }

    fn destination(&self, project: &Project) -> anyhow::Result<PathBuf> {
        let out = self.out.as_ref().unwrap_or(&self.folder);
        let file = if out.is_dir() { out.join(project.file_name()) } else { out.clone() };
        let is_wasm = file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("wasm"));
        ensure!(is_wasm, "--out: {} is neither a folder nor a name that ends in .wasm", file.display());
        ensure!(folder_of(&file).is_dir(), "--out: there is no folder {}", folder_of(&file).display());
        check_plugin_name(&plugin_name(&file)).context("--out")?;
        Ok(file)
    }
}

/// Copies under a hidden name and then renames, so that a daemon that watches the folder never sees half a file.
fn install(built: &Path, destination: &Path) -> anyhow::Result<ByteSize> {
    let mut hidden = tempfile::Builder::new()
        .prefix(".accelmon-build-")
        .permissions(Permissions::from_mode(0o644))
        .tempfile_in(folder_of(destination))?;
    let bytes = std::io::copy(&mut File::open(built)?, &mut hidden)?;
    hidden.as_file().sync_data()?;
    hidden.persist(destination)?;
    Ok(ByteSize(bytes))
}

fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
