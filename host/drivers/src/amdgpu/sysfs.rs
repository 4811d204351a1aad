//! Reads kernel files, and tells a file that a card lacks from one that cannot be read just now.

use accelmon_core::Absence;
use rustix::fd::OwnedFd;
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};
use std::str::FromStr;

/// The most that one read of a sysfs file returns.
pub const PAGE: usize = 4096;

pub fn absence(errno: Errno) -> Absence {
    match errno {
        Errno::ACCESS => Absence::Permission,
        // amdgpu gives these errors while the card sleeps or resets.
        Errno::PERM | Errno::BUSY => Absence::Suspended,
        Errno::NODEV => Absence::Lost,
        Errno::NOENT | Errno::NOTDIR | Errno::OPNOTSUPP | Errno::NODATA => Absence::Unsupported,
        _ => Absence::Error,
    }
}

/// Whether the error is about this process's resources, and so says nothing of the file.
pub fn is_exhaustion(errno: Errno) -> bool {
    matches!(errno, Errno::MFILE | Errno::NFILE | Errno::NOMEM)
}

/// The text up to any NUL padding, trimmed.
pub fn text(bytes: &[u8]) -> &str {
    let unpadded = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
    str::from_utf8(unpadded.trim_ascii()).unwrap_or_default()
}

/// The rest of the line that starts with `key` and `separator`.
pub fn value_of<'a>(lines: &'a str, key: &str, separator: char) -> Option<&'a str> {
    lines.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(separator)).map(str::trim)
}

pub fn read_text(path: &Path) -> Result<String, Errno> {
    Ok(text(Attribute::open(path)?.read(&mut [0; PAGE])?).to_owned())
}

/// The names in a folder, sorted.
pub fn list(folder: &Path) -> Result<Vec<String>, Errno> {
    let names = || -> std::io::Result<Vec<String>> {
        std::fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    };
    let mut names = names().map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::IO))?;
    names.sort_unstable();
    Ok(names)
}

/// A file that stays open. One that could not be opened gives that error at every read.
pub struct Attribute(Result<OwnedFd, Errno>);

impl Attribute {
    fn open(path: &Path) -> Result<Self, Errno> {
        rustix::fs::open(path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty()).map(|file| Self(Ok(file)))
    }

    #[cfg(test)]
    pub fn failing(errno: Errno) -> Self {
        Self(Err(errno))
    }

    /// What an error from reading this file means.
    pub fn absence(&self, errno: Errno) -> Absence {
        // Rights are checked at opening. From an open file, EACCES is the firmware's refusal after a fatal error.
        if errno == Errno::ACCESS && self.0.is_ok() { Absence::Error } else { absence(errno) }
    }

    /// Reading from the start makes sysfs produce a fresh value.
    #[inline]
    pub fn read<'a>(&self, buffer: &'a mut [u8]) -> Result<&'a [u8], Errno> {
        self.read_at(0, buffer)
    }

    #[inline]
    pub fn read_at<'a>(&self, offset: u64, buffer: &'a mut [u8]) -> Result<&'a [u8], Errno> {
        let file = self.0.as_ref().map_err(|&errno| errno)?;
        let length = rustix::io::retry_on_intr(|| rustix::io::pread(file, &mut *buffer, offset))?;
        Ok(&buffer[..length])
    }
}

/// Looks at files that may not exist, and remembers the failures that must not pass for "this card has none".
#[derive(Default)]
pub struct SysfsProbe {
    failure: RefCell<Option<(PathBuf, Errno)>>,
    incomplete: Cell<bool>,
    asleep: Cell<bool>,
}

impl SysfsProbe {
    /// From now on, nothing that reaches the hardware is read.
    pub fn assume_asleep(&self) {
        self.asleep.set(true);
        self.mark_incomplete();
    }

    pub fn is_asleep(&self) -> bool {
        self.asleep.get()
    }

    /// Notes that something could not be learnt now, and may be later.
    pub fn mark_incomplete(&self) {
        self.incomplete.set(true);
    }

    pub fn is_incomplete(&self) -> bool {
        self.incomplete.get()
    }

    /// Fails if what was learnt cannot be trusted, because descriptors ran out or the device went away.
    pub fn check(&self) -> anyhow::Result<()> {
        let Some((path, errno)) = self.failure.take() else { return Ok(()) };
        let advice =
            if errno == Errno::MFILE { "; raise the limit on open files (LimitNOFILE, ulimit -n)" } else { "" };
        anyhow::bail!("cannot read {}: {errno}{advice}", path.display())
    }

    pub fn note<T>(&self, path: &Path, result: Result<T, Errno>) -> Result<T, Errno> {
        result.inspect_err(|&errno| match absence(errno) {
            Absence::Suspended => self.mark_incomplete(),
            reason if reason == Absence::Lost || is_exhaustion(errno) => {
                self.failure.borrow_mut().get_or_insert((path.into(), errno));
            }
            _ => {}
        })
    }

    /// The text of a file that the kernel answers from memory. `None` if there is none.
    pub fn text(&self, path: &Path) -> Option<String> {
        self.note(path, read_text(path)).ok().filter(|text| !text.is_empty())
    }

    /// Like `text`, for a file that may reach the hardware.
    pub fn text_if_awake(&self, path: &Path) -> Option<String> {
        if self.is_asleep() { None } else { self.text(path) }
    }

    pub fn number<T: FromStr>(&self, path: &Path) -> Option<T> {
        self.text(path)?.parse().ok()
    }

    pub fn list(&self, folder: &Path) -> Vec<String> {
        self.note(folder, list(folder)).unwrap_or_default()
    }

    /// `None` if there is no such file. Opening one never wakes a card.
    pub fn open(&self, path: &Path) -> Option<Attribute> {
        match self.note(path, Attribute::open(path)) {
            Ok(file) => Some(file),
            Err(errno) if absence(errno) == Absence::Unsupported => None,
            // Here EPERM comes from a security module, not from a sleeping card.
            Err(Errno::PERM) => Some(Attribute(Err(Errno::ACCESS))),
            Err(errno) => Some(Attribute(Err(errno))),
        }
    }

    /// Opens a file and reads it once, unless that would wake the card. `None` if the card cannot give it.
    pub fn open_and_read(&self, path: &Path) -> Option<(Attribute, Result<Vec<u8>, Errno>)> {
        let file = self.open(path)?;
        let content = if self.is_asleep() { Err(Errno::BUSY) } else { file.read(&mut [0; PAGE]).map(<[u8]>::to_vec) };
        match self.note(path, content) {
            Err(errno) if absence(errno) == Absence::Unsupported => None,
            content => Some((file, content)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_file_that_cannot_be_opened_lacks_permission() {
        let file = tempfile::NamedTempFile::new().unwrap();
        assert_eq!(Attribute::open(file.path()).unwrap().absence(Errno::ACCESS), Absence::Error);
        assert_eq!(Attribute::failing(Errno::ACCESS).absence(Errno::ACCESS), Absence::Permission);
    }

    #[test]
    fn exhaustion_and_loss_fail_a_probe_and_a_refusal_puts_it_off() {
        for (errno, fails, mark_incomplete) in [
            (Errno::MFILE, true, false),
            (Errno::NFILE, true, false),
            (Errno::NODEV, true, false),
            (Errno::PERM, false, true),
            (Errno::BUSY, false, true),
            (Errno::NOENT, false, false),
            (Errno::ACCESS, false, false),
        ] {
            let probe = SysfsProbe::default();
            probe.note::<()>(Path::new("file"), Err(errno)).unwrap_err();
            assert_eq!((probe.check().is_err(), probe.is_incomplete()), (fails, mark_incomplete), "{errno}");
        }
    }
}
