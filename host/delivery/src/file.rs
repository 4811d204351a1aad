//! Adds a parcel to a file that is whole after every write, and rotates it.

use super::output::RotatedFile;
use super::parcel::Parcel;
use accelmon_core::files::sync_folder;
use anyhow::Context;
use rustix::fs::OFlags;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;

impl RotatedFile {
    /// The file is opened each time, so another tool may move it away. The bytes are on disk when this returns.
    pub fn append(&self, parcel: &Parcel) -> anyhow::Result<()> {
        let write = || {
            let mut file = self.open()?;
            let length = file.metadata()?.len();
            if length > 0
                && (length + parcel.body.len() as u64 > self.rotate_at || !is_framed_like(&file, length, parcel))
            {
                self.rotate()?;
                file = self.open()?;
            }
            end_torn_line(&file, parcel)?;
            let is_new = file.metadata()?.len() == 0;
            append(&file, parcel)?;
            file.sync_data()?;
            if is_new {
                // The folders above it may be new too. One that cannot be opened was not made by us.
                self.path.ancestors().skip(1).for_each(|folder| _ = sync_folder(folder));
            }
            io::Result::Ok(())
        };
        write().with_context(|| format!("cannot write {}", self.path.display()))
    }

    fn open(&self) -> io::Result<File> {
        self.path.parent().map_or(Ok(()), fs::create_dir_all)?;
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
        let mut existing = (0..self.keep).rev().filter(|&number| numbered(number).exists());
        existing.try_for_each(|number| fs::rename(numbered(number), numbered(number + 1)))
    }
}

/// Writes over the closing bytes and puts them back after. If that fails, the file is left as it was.
pub fn append(file: &File, parcel: &Parcel) -> io::Result<()> {
    let length = file.metadata()?.len();
    let (at, opening) = if length == 0 { (0, &parcel.begin[..]) } else { (length - parcel.end.len() as u64, &[][..]) };
    file.write_all_at(&[opening, &parcel.body, &parcel.end].concat(), at).inspect_err(|_| {
        file.write_all_at(&parcel.end, at).and(file.set_len(length)).ok();
    })
}

/// A power cut can leave half a line, which must not spoil the first line that follows it.
fn end_torn_line(file: &File, parcel: &Parcel) -> io::Result<()> {
    let length = file.metadata()?.len();
    let is_lines = parcel.end.is_empty() && parcel.body.ends_with(b"\n") && str::from_utf8(&parcel.body).is_ok();
    if length == 0 || !is_lines {
        return Ok(());
    }
    let mut last = [0];
    file.read_exact_at(&mut last, length - 1)?;
    if last == *b"\n" { Ok(()) } else { file.write_all_at(b"\n", length) }
}

/// A file with another header, say, cannot be continued.
fn is_framed_like(file: &File, length: u64, parcel: &Parcel) -> bool {
    let holds = |expected: &[u8], at: Option<u64>| {
        let mut found = vec![0; expected.len()];
        at.is_some_and(|at| file.read_exact_at(&mut found, at).is_ok()) && found == expected
    };
    holds(&parcel.begin, Some(0)) && holds(&parcel.end, length.checked_sub(parcel.end.len() as u64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_file_is_framed_and_the_oldest_goes() {
        let folder = tempfile::tempdir().unwrap();
        let file = RotatedFile { path: folder.path().join("out.txt"), rotate_at: 6, keep: 2 };
        for (begin, body) in [("[", "aa"), ("[", "bb"), ("[", "cc"), ("[", "dd"), ("[", "ee"), ("(", "f")] {
            file.append(&Parcel { begin: begin.into(), end: "]".into(), body: body.into(), ..Parcel::default() })
                .unwrap();
        }
        let read = |name| fs::read_to_string(folder.path().join(name)).unwrap_or_default();
        assert_eq!(["out.txt", "out.txt.1", "out.txt.2", "out.txt.3"].map(read), ["(f]", "[ee]", "[ccdd]", ""]);
    }
}
