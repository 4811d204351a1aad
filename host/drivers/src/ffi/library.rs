//! A loaded library, any of whose functions may be missing.
#![allow(unsafe_code)]

use libloading::os::unix::{self, RTLD_GLOBAL, RTLD_LAZY};
use std::path::{Path, PathBuf};

const MAX_DEPENDENCIES: usize = 64;

/// It is never unloaded, since it may have threads of its own.
#[derive(Clone, Copy)]
pub struct Library(&'static unix::Library);

impl Library {
    /// Only for workers. What it needs and the loader cannot find is taken from its own folder or from `folders`.
    pub fn load(path: &Path, folders: &[PathBuf]) -> Result<Self, String> {
        let mut wanted = vec![path.to_owned()];
        let mut cause = String::new();
        for _ in 0..2 * MAX_DEPENDENCIES {
            // SAFETY: loading runs the vendor's initialisers, and a worker exists to contain those.
            match unsafe { unix::Library::open(wanted.last(), RTLD_LAZY | RTLD_GLOBAL) } {
                Ok(library) if wanted.len() == 1 => return Ok(Self(Box::leak(Box::new(library)))),
                Ok(dependency) => {
                    dependency.into_raw();
                    wanted.pop();
                }
                Err(error) => {
                    cause = error.to_string();
                    let Some((missing, _)) = cause.split_once(": cannot open shared object") else { break };
                    let places = path.parent().into_iter().chain(folders.iter().map(PathBuf::as_path));
                    let Some(found) = places.map(|folder| folder.join(missing)).find(|file| file.is_file()) else {
                        break;
                    };
                    wanted.push(found);
                }
            }
        }
        Err(format!("cannot load {}: {cause}", path.display()))
    }

    pub fn has(self, name: &str) -> bool {
        // SAFETY: the address is not used.
        unsafe { self.function::<*const ()>(name) }.is_some()
    }

    /// # Safety
    /// `F` is the function's type.
    pub unsafe fn function<F: Copy>(self, name: &str) -> Option<F> {
        // SAFETY: the caller vouches for the type, and the library stays loaded.
        unsafe { self.0.get::<F>(name.as_bytes()) }.ok().map(|symbol| *symbol)
    }
}

/// Calls a function by name, and gives its status, or `None` if the library lacks it.
///
/// # Safety
/// Each use declares the function, and needs an `unsafe` block of its own. The types must be those of the vendor's header,
/// and each output must have room for what the function writes.
macro_rules! foreign {
    ($library:expr, $name:expr $(, $argument:expr => $type:ty)* $(,)?) => {
        $library.function::<unsafe extern "C" fn($($type),*) -> i32>($name).map(|function| function($($argument),*))
    };
}
pub(crate) use foreign;
