//! The arrays of the files that the last build read, so that a save elsewhere reads none of them again.

use std::{
    any::Any,
    collections::HashMap,
    io, mem,
    time::{Duration, SystemTime},
};

use camino::{Utf8Path, Utf8PathBuf};

use crate::checkpoint::Stamp;

/// Some file systems keep times so coarsely that a file could be saved again under the same stamp.
const COARSEST_TIME: Duration = Duration::from_secs(2);

/// What was read, and how its file was then.
type Item = ((Stamp, SystemTime), Box<dyn Any + Send>);

#[derive(Default)]
pub(crate) struct Shelf {
    /// What this build has asked for.
    current: HashMap<Utf8PathBuf, Item>,
    earlier: HashMap<Utf8PathBuf, Item>,
}

impl Shelf {
    /// What `read` gives for the file.
    pub(crate) fn get<T: Any + Clone + Send>(
        &mut self,
        path: &Utf8Path,
        read: fn(&Utf8Path) -> io::Result<T>,
    ) -> io::Result<T> {
        let is_settled = |&changed: &SystemTime| changed + COARSEST_TIME < SystemTime::now();
        let stamp = Stamp::of(path).zip(last_change(path).filter(is_settled));
        let known = self.earlier.remove(path).filter(|(old, _)| Some(*old) == stamp);
        let value = match known.and_then(|(_, value)| value.downcast().ok()) {
            Some(value) => *value,
            None => read(path)?,
        };
        if let Some(stamp) = stamp {
            self.current.insert(path.to_owned(), (stamp, Box::new(value.clone())));
        }
        Ok(value)
    }

    /// Ends the reading of a build, and lets go of the files that it did not ask for.
    pub(crate) fn age(&mut self) {
        self.earlier = mem::take(&mut self.current);
    }
}

/// When anything about a plain file last changed. On Unix, no program can set this time back.
fn last_change(path: &Utf8Path) -> Option<SystemTime> {
    let metadata = path.metadata().ok().filter(|it| it.is_file())?;
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        let seconds = metadata.ctime().try_into().ok()?;
        Some(SystemTime::UNIX_EPOCH + Duration::new(seconds, metadata.ctime_nsec() as u32))
    }
    #[cfg(not(unix))]
    metadata.modified().ok()
}

#[cfg(test)]
mod tests {
    use std::{fs, thread};

    use super::*;

    #[test]
    fn a_file_is_read_again_only_if_it_may_have_changed() {
        let folder = tempfile::tempdir().unwrap();
        let path = &Utf8PathBuf::try_from(folder.path().join("weights")).unwrap();
        let mut shelf = Shelf::default();
        let by_content = |path: &Utf8Path| fs::read_to_string(path);
        let mut ask = |read| {
            let text = shelf.get::<String>(path, read);
            shelf.age();
            text.ok()
        };
        let refuse = |_: &Utf8Path| Err(io::Error::other("it was read"));
        fs::write(path, "old").unwrap();
        assert_eq!(ask(by_content).as_deref(), Some("old"));
        assert_eq!(ask(refuse), None, "the file is too young for its stamp to tell");
        thread::sleep(COARSEST_TIME + Duration::from_millis(50));
        assert_eq!(ask(by_content).as_deref(), Some("old"));
        assert_eq!(ask(refuse).as_deref(), Some("old"));

        let modified = path.metadata().unwrap().modified().unwrap();
        fs::write(path, "new").unwrap();
        if cfg!(unix) {
            fs::File::open(path).unwrap().set_modified(modified).unwrap();
        }
        assert_eq!(ask(by_content).as_deref(), Some("new"));
    }
}
