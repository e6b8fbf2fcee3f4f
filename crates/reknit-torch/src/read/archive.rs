//! The zip archive. PyTorch stores its entries as they are, below one folder of any name.

use std::{collections::BTreeMap, io::Cursor};

use reknit_tensor::{Bytes, Error, Result, ensure};
use serde::de::DeserializeOwned;
use zip::{
    CompressionMethod, ZipArchive,
    read::{ArchiveOffset, Config},
};

/// Where the name of the first entry starts.
const FIRST_NAME: usize = 30;

/// Whether a file that starts with `head` is an archive of `torch.export`.
pub fn is_archive(head: &[u8]) -> bool {
    const MARKS: &[&str] = &[
        "/data/weights/",
        "/data/constants/",
        "/data/sample_inputs/",
        "/data/aotinductor/",
        "/models/",
        "/archive_format",
    ];
    let [b'P', b'K', 3, 4, ..] = head else { return false };
    let Some(&[low, high]) = head.get(FIRST_NAME - 4..FIRST_NAME - 2) else { return false };
    let name = head.iter().skip(FIRST_NAME).take(u16::from_le_bytes([low, high]).into());
    let name = String::from_utf8_lossy(&name.copied().collect::<Vec<_>>()).into_owned();
    MARKS.iter().any(|mark| name.contains(mark))
}

pub(super) struct Archive {
    /// By their paths below the archive's folder.
    entries: BTreeMap<String, Entry>,
}

#[derive(Clone)]
pub(super) struct Entry {
    pub(super) path: String,
    pub(super) bytes: Bytes,
    checksum: u32,
}

impl Entry {
    pub(super) fn check(&self) -> Result<()> {
        // `torch.serialization.set_crc32_options(False)` leaves a zero.
        ensure!(
            self.checksum == 0 || crc32fast::hash(&self.bytes) == self.checksum,
            "it is damaged: the checksum of `{}` is wrong",
            self.path
        );
        Ok(())
    }
}

impl Archive {
    pub(super) fn open(bytes: Bytes) -> Result<Archive> {
        let damaged =
            |error: zip::result::ZipError| Error(format!("it is damaged or cut short: {error}"));
        // A search for the directory would start at its second entry, if the first is as long as the
        // 64-bit records that PyTorch puts after it.
        let config = Config { archive_offset: ArchiveOffset::Known(0) };
        let mut zip = ZipArchive::with_config(config, Cursor::new(&bytes[..])).map_err(damaged)?;
        let mut entries = BTreeMap::new();
        for index in 0..zip.len() {
            let file = zip.by_index_raw(index).map_err(damaged)?;
            let name = String::from_utf8_lossy(file.name_raw());
            let Some((_, path)) = name.split_once('/') else { continue };
            ensure!(
                file.compression() == CompressionMethod::Stored,
                "it was packed again, with compression; give the file as `torch.export.save` wrote it"
            );
            let start = file.data_start().map_or(usize::MAX, |start| start as usize);
            let data = bytes.get(start..start.saturating_add(file.compressed_size() as usize));
            let data =
                data.ok_or_else(|| Error(format!("it is damaged: `{path}` is cut short")))?;
            let entry = Entry {
                path: path.to_owned(),
                bytes: bytes.slice_ref(data),
                checksum: file.crc32(),
            };
            entries.insert(path.to_owned(), entry);
        }
        let archive = Archive { entries };
        let version = archive.text("archive_version")?;
        ensure!(
            version == "0",
            "it has version {version:?} of the archive format, and reknit reads only version 0"
        );
        ensure!(
            !archive.has("byteorder") || archive.text("byteorder")? == "little",
            "it was written on a big-endian machine"
        );
        Ok(archive)
    }

    pub(super) fn program_names(&self) -> Vec<&str> {
        let names =
            self.entries.keys().filter_map(|it| it.strip_prefix("models/")?.strip_suffix(".json"));
        names.collect()
    }

    pub(super) fn has(&self, path: &str) -> bool {
        self.entries.contains_key(path)
    }

    /// An entry whose checksum is yet to be checked.
    pub(super) fn entry(&self, path: &str) -> Result<&Entry> {
        self.entries.get(path).ok_or_else(|| Error(format!("it is damaged: it lacks `{path}`")))
    }

    fn checked(&self, path: &str) -> Result<&[u8]> {
        let entry = self.entry(path)?;
        entry.check()?;
        Ok(&entry.bytes)
    }

    fn text(&self, path: &str) -> Result<String> {
        Ok(String::from_utf8_lossy(self.checked(path)?).trim().to_owned())
    }

    pub(super) fn json<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        serde_json::from_slice(self.checked(path)?)
            .map_err(|error| Error(format!("its `{path}` cannot be read: {error}")))
    }
}
