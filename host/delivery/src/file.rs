//! Adds a batch to a file that is whole after every write, and rotates it.

use super::batch::EncodedBatch;
use super::output::RotatedFile;
use accelmon_core::files::sync_folder;
use anyhow::Context;
use rustix::fs::OFlags;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;

impl RotatedFile {
    /// The file is opened each time, so another tool may move it away. The bytes are on disk when this returns.
    pub fn append(&self, batch: &EncodedBatch) -> anyhow::Result<()> {
        let write = || {
            let mut file = self.open()?;
            let length = file.metadata()?.len();
            let would_overflow = length + batch.body.len() as u64 > self.rotate_at;
            if length > 0 && (would_overflow || !has_same_framing(&file, length, batch)) {
                self.rotate()?;
                file = self.open()?;
            }
            end_torn_line(&file, batch)?;
            let is_new = file.metadata()?.len() == 0;
            append(&file, batch)?;
            file.sync_data()?;
            if is_new {
                // The folders above a new file may be new too. A folder that we cannot open is not one that we
                // created, so that error is ignored.
                for folder in self.path.ancestors().skip(1) {
                    sync_folder(folder).ok();
                }
            }
            io::Result::Ok(())
        };
        write().with_context(|| format!("cannot write {}", self.path.display()))
    }

    fn open(&self) -> io::Result<File> {
        if let Some(folder) = self.path.parent() {
            fs::create_dir_all(folder)?;
        }
        let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits() as i32;
        File::options().read(true).write(true).create(true).truncate(false).custom_flags(flags).open(&self.path)
    }

    fn rotate(&self) -> io::Result<()> {
        let numbered = |number: u32| -> PathBuf {
            if number == 0 { self.path.clone() } else { self.path.with_added_extension(number.to_string()) }
        };
        if self.keep == 0 {
            return fs::remove_file(&self.path);
        }
        for number in (0..self.keep).rev() {
            if numbered(number).exists() {
                fs::rename(numbered(number), numbered(number + 1))?;
            }
        }
        Ok(())
    }
}

/// Inserts the batch's body before the file's closing bytes. If the write fails, the file is restored to what it was.
pub fn append(file: &File, batch: &EncodedBatch) -> io::Result<()> {
    let length = file.metadata()?.len();
    let is_empty = length == 0;
    let offset = if is_empty { 0 } else { length - batch.end.len() as u64 };
    let opening: &[u8] = if is_empty { &batch.begin } else { &[] };
    let written = file.write_all_at(&[opening, &batch.body, &batch.end].concat(), offset);
    if written.is_err() {
        file.write_all_at(&batch.end, offset).ok();
        file.set_len(length).ok();
    }
    written
}

/// A power cut can leave half a line, which must not spoil the first line that follows it.
fn end_torn_line(file: &File, batch: &EncodedBatch) -> io::Result<()> {
    let length = file.metadata()?.len();
    let is_lines = batch.end.is_empty() && batch.body.ends_with(b"\n") && str::from_utf8(&batch.body).is_ok();
    if length == 0 || !is_lines {
        return Ok(());
    }
    let mut last = [0];
    file.read_exact_at(&mut last, length - 1)?;
    if last == *b"\n" { Ok(()) } else { file.write_all_at(b"\n", length) }
}

/// Whether the file opens and closes with the bytes that this batch expects. A CSV file with other columns does not.
fn has_same_framing(file: &File, length: u64, batch: &EncodedBatch) -> bool {
    let holds = |expected: &[u8], at: Option<u64>| {
        let mut found = vec![0; expected.len()];
        at.is_some_and(|at| file.read_exact_at(&mut found, at).is_ok()) && found == expected
    };
    holds(&batch.begin, Some(0)) && holds(&batch.end, length.checked_sub(batch.end.len() as u64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_file_is_framed_and_the_oldest_goes() {
        let folder = tempfile::tempdir().unwrap();
        let file = RotatedFile { path: folder.path().join("out.txt"), rotate_at: 6, keep: 2 };
        for (begin, body) in [("[", "aa"), ("[", "bb"), ("[", "cc"), ("[", "dd"), ("[", "ee"), ("(", "f")] {
            file.append(&EncodedBatch {
                begin: begin.into(),
                end: "]".into(),
                body: body.into(),
                ..EncodedBatch::default()
            })
            .unwrap();
        }
        let read = |name| fs::read_to_string(folder.path().join(name)).unwrap_or_default();
        assert_eq!(["out.txt", "out.txt.1", "out.txt.2", "out.txt.3"].map(read), ["(f]", "[ee]", "[ccdd]", ""]);
    }
}
