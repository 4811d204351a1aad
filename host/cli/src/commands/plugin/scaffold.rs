//! Writes the templates and SDKs that the binary carries.

use super::project::{Language, MANIFEST, Project};
use accelmon_runtime::PluginKind;
use anyhow::Context;
use include_dir::{Dir, DirEntry, File, include_dir};
use std::fs;
use std::path::Path;

static SDK: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../sdk");
static WIT: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../wit");
/// What the build script has generated from the WIT.
static GENERATED: Dir = include_dir!("$OUT_DIR/generated");

/// Writes a new project. A template named after a kind, such as `sink.py`, becomes the source file of that kind. The
/// language's other templates are written for every kind.
pub fn write_template(project: &Project, folder: &Path) -> anyhow::Result<()> {
    let readme = SDK.get_file("templates/README.md").map(|file| (Path::new("README.md"), file));
    for (path, file) in files_under(&SDK, &format!("templates/{}", project.language)).into_iter().chain(readme) {
        let path = match kind_of(path) {
            // If the template were named Cargo.toml, `cargo install --git` would take it for a package and complain.
            None if path == "Cargo.toml.in" => Path::new("Cargo.toml"),
            None => path,
            Some(kind) if kind == project.kind => Path::new(project.source()),
            Some(_) => continue,
        };
        let text = String::from_utf8_lossy(file.contents()).replace("{{name}}", &project.name);
        let text = text.replace("{{kind}}", &project.kind.to_string()).replace("{{source}}", project.source());
        write(&folder.join(path), text.as_bytes())?;
    }
    write(&folder.join(MANIFEST), toml::to_string(project)?.as_bytes())
}

/// Gives the project its `sdk/`, whole or not at all, unless it has one.
pub fn provide_sdk(project: &Project, folder: &Path) -> anyhow::Result<()> {
    if folder.join("sdk").exists() {
        return Ok(());
    }
    let scratch = tempfile::tempdir_in(folder).with_context(|| format!("cannot write in {}", folder.display()))?;
    let sdk = scratch.path().join("sdk");
    let mut files = files_under(&SDK, &project.language.to_string());
    // Rust's SDK is one crate. The others have files for each kind, which build only against that kind's world.
    if project.language != Language::Rust {
        files.retain(|(path, _)| kind_of(path).is_none_or(|kind| kind == project.kind));
    }
    match project.language {
        Language::C => files.extend(files_under(&GENERATED, &format!("c/{}", project.kind))),
        Language::Js => files.extend(files_under(&GENERATED, "js")),
        // Their toolchains generate the bindings during each build.
        Language::Rust | Language::Python => {}
    }
    files.iter().try_for_each(|(path, file)| write(&sdk.join(path), file.contents()))?;
    WIT.files().try_for_each(|file| write(&sdk.join("wit").join(file.path()), file.contents()))?;
    fs::rename(sdk, folder.join("sdk")).with_context(|| format!("cannot write sdk/ in {}", folder.display()))
}

fn kind_of(path: &Path) -> Option<PluginKind> {
    path.file_stem()?.to_str()?.parse().ok()
}

/// Each file with its path from `folder`.
fn files_under(root: &'static Dir, folder: &str) -> Vec<(&'static Path, &'static File<'static>)> {
    let mut files = Vec::new();
    let mut pending = Vec::from_iter(root.entries());
    while let Some(entry) = pending.pop() {
        match entry {
            DirEntry::Dir(inner) => pending.extend(inner.entries()),
            DirEntry::File(file) => {
                if let Ok(path) = file.path().strip_prefix(folder) {
                    files.push((path, file));
                }
            }
        }
    }
    files
}

fn write(path: &Path, contents: &[u8]) -> anyhow::Result<()> {
    let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, contents));
    written.with_context(|| format!("cannot write {}", path.display()))
}
