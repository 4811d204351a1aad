//! Names for the processes that hold devices. They are looked up only where the config allows them to be shown.

use crate::Node;
use std::os::unix::fs::MetadataExt;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ProcessNames {
    pub name: Option<String>,
    pub user: Option<String>,
}

impl Node {
    pub fn process_names(&self, pid: u32) -> ProcessNames {
        let Some(root) = &self.settings().process_names_from else { return ProcessNames::default() };
        let folder = root.join(format!("proc/{pid}"));
        let name = std::fs::read(folder.join("comm")).ok();
        let user = folder.metadata().ok().map(|metadata| match uzers::get_user_by_uid(metadata.uid()) {
            Some(user) => user.name().to_string_lossy().into_owned(),
            None => metadata.uid().to_string(),
        });
        ProcessNames { name: name.map(|name| String::from_utf8_lossy(&name).trim_end().into()), user }
    }
}
