//! Holds `wit/` to the growth rule in `docs/plugin-api.md`, against a frozen copy of each released version.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use wit_parser::{Handle, Interface, Resolve, Type, TypeDefKind, WorldItem};

/// Everything that a built plugin can depend on, by name, with its structure spelled out.
struct Api {
    version: (u64, u64, u64),
    items: BTreeMap<String, String>,
}

impl Api {
    fn read(folder: &Path) -> Self {
        let mut resolve = Resolve::default();
        let (package, _) = resolve.push_dir(folder).unwrap();
        let package = &resolve.packages[package];
        let mut items = BTreeMap::new();
        for (name, &id) in &package.interfaces {
            items.extend(
                members(&resolve, &resolve.interfaces[id]).map(|(item, shape)| (format!("{name}.{item}"), shape)),
            );
        }
        let interface = |item: &WorldItem| match item {
            WorldItem::Interface { id, .. } => &resolve.interfaces[*id],
            _ => panic!("a world holds only interfaces"),
        };
        for (name, &id) in &package.worlds {
            let world = &resolve.worlds[id];
            let imports = world.imports.values().filter_map(|item| interface(item).name.as_ref());
            items.extend(imports.map(|import| (format!("{name} imports {import}"), String::new())));
            // One item for them all, since a built plugin cannot supply one more.
            let exports = world.exports.values().map(interface);
            let mut exports: Vec<_> =
                exports.flat_map(|export| export.functions.keys().map(|function| (&export.name, function))).collect();
            exports.sort();
            items.insert(format!("{name} exports"), format!("{exports:?}"));
        }
        let version = package.name.version.as_ref().unwrap();
        Self { version: (version.major, version.minor, version.patch), items }
    }

    /// How this breaks the rule, given an earlier release.
    fn breaches(&self, released: &Self) -> Vec<String> {
        let changed = released.items.iter().filter(|&(name, shape)| self.items.get(name) != Some(shape));
        let mut breaches: Vec<_> = changed.map(|(name, _)| format!("{name} was changed or removed")).collect();
        if self.version.0 != released.version.0 || self.version < released.version {
            breaches.push("the version does not follow the release".into());
        } else if self.version.1 == released.version.1 {
            let added = self.items.keys().filter(|name| !released.items.contains_key(*name));
            breaches.extend(added.map(|name| format!("{name} is new, so the minor version must rise")));
        }
        breaches
    }
}

fn members(resolve: &Resolve, interface: &Interface) -> impl Iterator<Item = (String, String)> {
    let types = interface.types.iter().map(|(name, &id)| (name.clone(), shape(resolve, &Type::Id(id))));
    types.chain(interface.functions.iter().map(|(name, function)| {
        let parameters: Vec<_> = function.params.iter().map(|param| (&param.name, shape(resolve, &param.ty))).collect();
        let result = function.result.map(|result| shape(resolve, &result));
        (name.clone(), format!("{} {parameters:?} {result:?}", function.kind.is_async()))
    }))
}

fn shape(resolve: &Resolve, of: &Type) -> String {
    let Type::Id(id) = of else { return format!("{of:?}") };
    let inner = |of: &Type| shape(resolve, of);
    let optional = |of: &Option<Type>| of.as_ref().map_or("_".into(), inner);
    let definition = &resolve.types[*id];
    let parts: Vec<String> = match &definition.kind {
        TypeDefKind::Type(alias) => return inner(alias),
        TypeDefKind::Record(record) => {
            record.fields.iter().map(|field| format!("{}: {}", field.name, inner(&field.ty))).collect()
        }
        TypeDefKind::Variant(variant) => {
            variant.cases.iter().map(|case| format!("{}: {}", case.name, optional(&case.ty))).collect()
        }
        TypeDefKind::Enum(cases) => cases.cases.iter().map(|case| case.name.clone()).collect(),
        TypeDefKind::Flags(flags) => flags.flags.iter().map(|flag| flag.name.clone()).collect(),
        TypeDefKind::Tuple(tuple) => tuple.types.iter().map(inner).collect(),
        TypeDefKind::List(item) | TypeDefKind::Option(item) => vec![inner(item)],
        TypeDefKind::Result(result) => vec![optional(&result.ok), optional(&result.err)],
        TypeDefKind::Resource => definition.name.iter().cloned().collect(),
        TypeDefKind::Handle(Handle::Own(resource) | Handle::Borrow(resource)) => vec![inner(&Type::Id(*resource))],
        other => panic!("teach this test to compare a {}", other.as_str()),
    };
    format!("{}<{}>", definition.kind.as_str(), parts.join(", "))
}

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

#[test]
fn the_wit_keeps_every_release_working() {
    let current = Api::read(&in_repository("wit"));
    let (major, minor, patch) = current.version;
    assert_eq!(accelmon_runtime::API_VERSION, format!("{major}.{minor}.{patch}"));
    let releases: Vec<_> = fs::read_dir(in_repository("tests/released-wit")).unwrap().flatten().collect();
    assert!(!releases.is_empty());
    for release in releases {
        assert_eq!(current.breaches(&Api::read(&release.path())), [""; 0], "against {:?}", release.file_name());
    }
}

/// What the check says of the first release with one edit and a new version.
fn breaches_after(old: &str, new: &str, version: &str) -> String {
    let release = in_repository("tests/released-wit/1.0.0");
    let edited = tempfile::tempdir().unwrap();
    for file in fs::read_dir(&release).unwrap().flatten() {
        let text = fs::read_to_string(file.path()).unwrap().replace(old, new).replace("1.0.0", version);
        fs::write(edited.path().join(file.file_name()), text).unwrap();
    }
    Api::read(edited.path()).breaches(&Api::read(&release)).join("\n")
}

#[test]
fn the_check_catches_each_kind_of_break() {
    for (old, new, breach) in [
        ("simulated: bool,", "simulated: bool, serial: string,", "smi.devices was changed"),
        ("lost,", "lost, busy,", "smi.absence was changed"),
        ("pid: u32", "pid: u64", "smi.processes was changed"),
        ("fans: func", "blowers: func", "smi.fans was changed or removed"),
        ("seconds: f64) ->", "seconds: f64, step: f64) ->", "smi.history was changed"),
        ("import daemon;", "", "sink-plugin imports daemon was changed or removed"),
        ("interface sink {", "interface sink { flush: func();", "sink-plugin exports was changed"),
        ("export sink;", "export sink; export derivation;", "sink-plugin exports was changed"),
    ] {
        assert!(breaches_after(old, new, "1.1.0").contains(breach), "{new:?} was let through");
    }
}

#[test]
fn the_check_allows_growth_under_a_new_minor_version() {
    for (old, new) in [
        ("interface smi {", "interface smi { uptime: func() -> f64;"),
        ("world common {", "interface jobs { count: func() -> u32; }\nworld common { import jobs;"),
    ] {
        assert_eq!(breaches_after(old, new, "1.1.0"), "");
        assert!(breaches_after(old, new, "1.0.1").contains("the minor version must rise"));
        assert!(breaches_after(old, new, "2.0.0").contains("does not follow"));
    }
}
