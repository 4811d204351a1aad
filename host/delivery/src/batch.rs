//! One batch, and the file that holds it while it waits.

use serde::{Deserialize, Serialize};
use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::Path;

/// The bytes for one request, or for one addition to a file.
///
/// It has its own copy of what the sink declared, since the sink may be replaced before the batch is sent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct EncodedBatch {
    pub headers: Vec<(String, String)>,
    pub final_statuses: Vec<u16>,
    pub main_path: String,
    pub path: String,
    /// The bytes that open a file.
    pub begin: Vec<u8>,
    /// The bytes that close a file.
    pub end: Vec<u8>,
    pub samples: u64,
    #[serde(skip)]
    pub body: Vec<u8>,
}

/// The first line of a spooled file. The body follows.
#[derive(Serialize, Deserialize)]
struct FileHeader<P> {
    body_bytes: usize,
    #[serde(rename = "parcel")]
    batch: P,
}

#[derive(Debug)]
pub enum ReadError {
    /// The file is missing, or is not a whole batch.
    Damaged,
    /// The read failed for a reason that may pass, such as a lack of descriptors or memory.
    Failed(io::Error),
}

impl EncodedBatch {
    /// The contents of its file.
    pub fn to_bytes(&self) -> Vec<u8> {
        let header = serde_json::to_vec(&FileHeader { body_bytes: self.body.len(), batch: self });
        [&header.expect("a header has only strings and numbers"), &b"\n"[..], &self.body].concat()
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, ReadError> {
        let line_end = bytes.iter().position(|&byte| byte == b'\n').ok_or(ReadError::Damaged)?;
        let header: FileHeader<Self> = serde_json::from_slice(&bytes[..line_end]).map_err(|_| ReadError::Damaged)?;
        let body = &bytes[line_end + 1..];
        if header.body_bytes != body.len() {
            return Err(ReadError::Damaged);
        }
        Ok(Self { body: body.into(), ..header.batch })
    }

    pub fn read(path: &Path) -> Result<Self, ReadError> {
        let bytes = fs::read(path).map_err(|error| match error.kind() {
            ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::IsADirectory => ReadError::Damaged,
            _ => ReadError::Failed(error),
        })?;
        Self::from_bytes(&bytes)
    }
}

/// Writes a file atomically, so that it never exists in part. Once this returns, it survives a power cut.
pub fn write_synced(folder: &Path, name: &str, bytes: &[u8]) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    file.as_file().sync_data()?;
    file.persist(folder.join(name))?;
    accelmon_core::files::sync_folder(folder)
}
