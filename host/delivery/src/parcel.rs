//! One batch, and the file that holds it while it waits.

use serde::{Deserialize, Serialize};
use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::Path;

/// One request, or one addition to a file. It carries all that the sink declared, since that may change before it is sent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Parcel {
    pub headers: Vec<(String, String)>,
    pub final_statuses: Vec<u16>,
    pub main_path: String,
    pub path: String,
    /// What opens and closes a file.
    pub begin: Vec<u8>,
    pub end: Vec<u8>,
    pub samples: u64,
    #[serde(skip)]
    pub body: Vec<u8>,
}

/// The first line of a spooled file. The body follows.
#[derive(Serialize, Deserialize)]
struct Head<P> {
    body_bytes: usize,
    parcel: P,
}

#[derive(Debug)]
pub enum ReadError {
    /// The file is missing, or is not a whole parcel.
    Damaged,
    /// The file may well be sound, as when descriptors or memory have run out.
    Failed(io::Error),
}

impl Parcel {
    /// The contents of its file.
    pub fn to_bytes(&self) -> Vec<u8> {
        let head = serde_json::to_vec(&Head { body_bytes: self.body.len(), parcel: self });
        [&head.expect("a head has only strings and numbers"), &b"\n"[..], &self.body].concat()
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, ReadError> {
        let line_end = bytes.iter().position(|&byte| byte == b'\n').ok_or(ReadError::Damaged)?;
        let head: Head<Self> = serde_json::from_slice(&bytes[..line_end]).map_err(|_| ReadError::Damaged)?;
        let body = &bytes[line_end + 1..];
        if head.body_bytes != body.len() {
            return Err(ReadError::Damaged);
        }
        Ok(Self { body: body.into(), ..head.parcel })
    }

    pub fn read(path: &Path) -> Result<Self, ReadError> {
        let bytes = fs::read(path).map_err(|error| match error.kind() {
            ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::IsADirectory => ReadError::Damaged,
            _ => ReadError::Failed(error),
        })?;
        Self::from_bytes(&bytes)
    }
}

/// Once this returns, the file outlasts a power cut. Until then its name does not exist, or holds all the bytes.
pub fn write_synced(folder: &Path, name: &str, bytes: &[u8]) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    file.as_file().sync_data()?;
    file.persist(folder.join(name))?;
    accelmon_core::files::sync_folder(folder)
}
