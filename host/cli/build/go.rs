//! Writes the Go SDK's generated packages, and fits them to the SDK's own support packages.
//!
//! wit-bindgen's usual support module has to be downloaded, and lets the host allocate on Go's heap. The collector may
//! then start and read the clock while the host is writing a value, which traps. `sdk/go/internal/memory` gives the
//! host memory outside that heap, so the generated code has to copy values out of it and say when it has done so.

use std::fs;
use std::path::Path;
use wit_bindgen_core::wit_parser::{Resolve, WorldId};
use wit_bindgen_core::{Files, Source};
use wit_component::StringEncoding;

/// Left out of the packages' names, which gives `smi` in place of `accelmon_plugin_smi`.
const PACKAGE_PREFIX: &str = "accelmon_plugin_";

const REPLACEMENTS: [(&str, &str); 6] = [
    (PACKAGE_PREFIX, ""),
    ("go.bytecodealliance.org/pkg/wit/types", "accelmon/wit"),
    ("go.bytecodealliance.org/pkg/wit/runtime", "accelmon/internal/memory"),
    ("unsafe.String(", "witRuntime.CopyString("),
    ("unsafe.Slice(", "witRuntime.CopySlice("),
    // Only a host function that has a return area can give a string or a list.
    ("returnArea := ", "witRuntime.Hold()\ndefer witRuntime.Release()\nreturnArea := "),
];

/// What an exported function calls once it has read its arguments.
const ARGUMENTS_READ: &str = "witRuntime.Unpin()";

pub fn write_bindings(mut resolve: Resolve, world: WorldId, folder: &Path) -> anyhow::Result<()> {
    // Go's linker cannot embed the WIT, so `plugin build` appends this section to the module.
    let mut section = Vec::new();
    wit_component::embed_component_metadata(&mut section, &resolve, world, StringEncoding::UTF8)?;
    fs::create_dir_all(folder)?;
    fs::write(folder.join("wit_component_type.bin"), section)?;

    let options = wit_bindgen_go::Opts {
        // The result must not depend on whether this machine has gofmt.
        format: wit_bindgen_go::Format::False,
        pkg_name: Some("accelmon/host".into()),
        export_pkg_name: Some("accelmon/internal".into()),
        ..Default::default()
    };
    let mut files = Files::default();
    options.build().generate(&mut resolve, world, &mut files)?;
    // The assembly files are empty, and only of use to a native build.
    for (name, contents) in files.iter().filter(|(name, _)| name.ends_with(".go")) {
        let path = folder.join("host").join(name.replace(PACKAGE_PREFIX, ""));
        fs::create_dir_all(path.with_file_name(""))?;
        fs::write(path, indent(&adapt(&mend_strings(str::from_utf8(contents)?))))?;
    }
    Ok(())
}

fn adapt(generated: &str) -> String {
    let mut code = String::new();
    for function in generated.split_inclusive("\nfunc ") {
        if function.contains(ARGUMENTS_READ) {
            let holding = function.replacen("{\n", "{\nwitRuntime.Hold()\n", 1);
            code += &holding.replace(ARGUMENTS_READ, "witRuntime.Release()");
        } else {
            code += function;
        }
    }
    for (old, new) in REPLACEMENTS {
        code = code.replace(old, new);
    }
    code
}

/// A Go string may hold any bytes, such as a program's output, and the host traps at one that is not UTF-8.
fn mend_strings(generated: &str) -> String {
    const STRING_FOR_HOST: &str = "unsafe.Pointer(unsafe.StringData(";
    if !generated.contains(STRING_FOR_HOST) {
        return generated.into();
    }
    let mut code = String::new();
    for line in generated.replacen("import (", "import (\nwitStrings \"strings\"", 1).lines() {
        if let Some(place) = line.split_once(STRING_FOR_HOST).and_then(|(_, rest)| rest.trim_end().strip_suffix("))")) {
            code += &format!("{place} = witStrings.ToValidUTF8({place}, \"\\uFFFD\")\n");
        }
        code += line;
        code += "\n";
    }
    code
}

fn indent(code: &str) -> String {
    let mut source = Source::default();
    source.push_str(code);
    source.into()
}
