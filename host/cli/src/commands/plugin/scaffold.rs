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

const EXPOSITION_DEPENDENCY: &str = "
# Prometheus' names, labels and text format, as the built-in sinks write them.
accelmon-exposition = { path = \"sdk/exposition\" }";

/// Writes a new project. A template named after a kind, such as `sink.py`, becomes the source file of that kind, and
/// what is in a folder named after a kind goes to that kind's projects. The other templates are for every kind.
pub fn write_template(project: &Project, folder: &Path) -> anyhow::Result<()> {
    let readme = SDK.get_file("templates/README.md").map(|file| (Path::new("README.md"), file));
    for (path, file) in files_under(&SDK, &format!("templates/{}", project.language)).into_iter().chain(readme) {
        if let Some(path) = place_in_project(project, path) {
            write(&folder.join(path), fill_in(project, file).as_bytes())?;
        }
    }
    // JavaScript's unit tests are valid TypeScript too.
    if project.language == Language::Ts {
        let tests = SDK.get_file(format!("templates/js/{}/plugin.test.js", project.kind));
        let tests = tests.context("each kind has a JavaScript test")?;
        write(&folder.join("plugin.test.ts"), fill_in(project, tests).as_bytes())?;
    }
    write(&folder.join(MANIFEST), toml::to_string(project)?.as_bytes())
}

/// None for a template of another kind.
fn place_in_project<'a>(project: &Project, template: &'a Path) -> Option<&'a Path> {
    if let Some(kind) = kind_of(template) {
        return (kind == project.kind).then(|| Path::new(project.source()));
    }
    if template.parent().and_then(kind_of).is_some() {
        return template.strip_prefix(project.kind.to_string()).ok();
    }
    // If the template were named Cargo.toml, `cargo install --git` would take it for a package and complain.
    Some(if template == "Cargo.toml.in" { Path::new("Cargo.toml") } else { template })
}

fn fill_in(project: &Project, template: &File) -> String {
    let unit_tests = project.unit_test_command().map(|command| format!("\n    {command}"));
    let sink_dependencies = if project.kind == PluginKind::Sink { EXPOSITION_DEPENDENCY } else { "" };
    String::from_utf8_lossy(template.contents())
        .replace("{{name}}", &project.name)
        .replace("{{kind}}", &project.kind.to_string())
        .replace("{{source}}", project.source())
        .replace("{{unit tests}}", &unit_tests.unwrap_or_default())
        .replace("{{unit test command}}", project.unit_test_command().unwrap_or_default())
        .replace("{{sink dependencies}}", sink_dependencies)
}

/// Gives the project its `sdk/`, whole or not at all, unless it has one.
pub fn provide_sdk(project: &Project, folder: &Path) -> anyhow::Result<()> {
    if folder.join("sdk").exists() {
        return Ok(());
    }
    let scratch = tempfile::tempdir_in(folder).with_context(|| format!("cannot write in {}", folder.display()))?;
    let sdk = scratch.path().join("sdk");
    sdk_files(project).iter().try_for_each(|(path, file)| write(&sdk.join(path), file.contents()))?;
    if project.language == Language::Rust {
        write_exposition(&sdk.join("exposition"))?;
    }
    WIT.files().try_for_each(|file| write(&sdk.join("wit").join(file.path()), file.contents()))?;
    fs::rename(sdk, folder.join("sdk")).with_context(|| format!("cannot write sdk/ in {}", folder.display()))
}

fn sdk_files(project: &Project) -> Vec<(&'static Path, &'static File<'static>)> {
    let written = |folder| files_under(&SDK, folder);
    let generated = |folder| files_under(&GENERATED, &format!("{folder}/{}", project.kind));
    let mut files = match project.language {
        // Its toolchain generates the bindings during each build, as Python's does. The crate serves every kind.
        Language::Rust => return written("rust"),
        Language::Python => written("python"),
        Language::C => [written("c"), generated("c")].concat(),
        Language::Cpp => [written("c"), generated("c"), written("cpp")].concat(),
        Language::Zig => [written("c"), generated("c"), written("zig")].concat(),
        Language::Go => [written("go"), generated("go")].concat(),
        Language::Js | Language::Ts => [written("js"), files_under(&GENERATED, "js")].concat(),
    };
    // A file that is named after a kind builds only against that kind's world.
    files.retain(|(path, _)| kind_of(path).is_none_or(|kind| kind == project.kind));
    files
}

/// In the repository this crate lies beside the SDK, and in a project inside it.
fn write_exposition(folder: &Path) -> anyhow::Result<()> {
    for (path, file) in files_under(&SDK, "exposition") {
        let text = String::from_utf8_lossy(file.contents()).replace(r#"path = "../rust""#, r#"path = "..""#);
        write(&folder.join(path), text.as_bytes())?;
    }
    Ok(())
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
