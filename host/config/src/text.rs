//! Reads files as text, and finds lines in them.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use encoding_rs::{Encoding, UTF_8};

use crate::Origin;
use crate::problems::Report;

const MAX_FILE_BYTES: u64 = 16 << 20;

/// A file's text, with `\n` for every line ending.
pub struct Source {
    pub path: PathBuf,
    pub text: String,
    pub has_byte_order_mark: bool,
    line_starts: Vec<usize>,
}

impl Source {
    /// Reads a UTF-8 file. Comment lines may be in any encoding. `named_at` is blamed if the file cannot be opened.
    pub fn read(path: &Path, named_at: &Origin, report: &Report) -> Option<Self> {
        Self::from_utf8(path, &read_bytes(path, named_at, report)?, report)
    }

    pub fn from_utf8(path: &Path, bytes: &[u8], report: &Report) -> Option<Self> {
        let source = Self::decode(path, bytes, UTF_8);
        let garbled = source.lines().find(|(_, line)| is_garbled(line) && !is_comment(line)).map(|(origin, _)| origin);
        match garbled {
            Some(origin) => report.fail(&origin, "this line is not UTF-8", "save the file as UTF-8"),
            None => Some(source),
        }
    }

    pub fn decode(path: &Path, bytes: &[u8], encoding: &'static Encoding) -> Self {
        let text = encoding.decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n");
        let line_starts = std::iter::once(0).chain(text.match_indices('\n').map(|(offset, _)| offset + 1)).collect();
        Self { path: path.to_owned(), text, has_byte_order_mark: Encoding::for_bom(bytes).is_some(), line_starts }
    }

    pub fn origin(&self, offset: usize) -> Origin {
        self.line(self.line_starts.partition_point(|start| *start <= offset))
    }

    pub fn line(&self, line: usize) -> Origin {
        Origin { file: self.path.clone(), line }
    }

    pub fn lines(&self) -> impl Iterator<Item = (Origin, &str)> {
        self.text.lines().enumerate().map(|(index, line)| (self.line(index + 1), line.trim()))
    }
}

/// The text that a plugin is given for a map file that holds `bytes`.
pub fn map_file_text(name: &str, bytes: &[u8]) -> Result<String, crate::Problems> {
    let report = Report::default();
    let source = Source::from_utf8(Path::new(name), bytes, &report);
    report.finish(source).map(|(source, _)| source.text)
}

pub fn is_garbled(text: &str) -> bool {
    text.contains([char::REPLACEMENT_CHARACTER, '\0'])
}

pub fn is_comment(line: &str) -> bool {
    line.starts_with('#') || line.starts_with("//")
}

pub fn whole_file(path: &Path) -> Origin {
    Origin { file: path.to_owned(), line: 1 }
}

pub fn read_bytes(path: &Path, named_at: &Origin, report: &Report) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    match File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)) {
        Ok(length) if length as u64 <= MAX_FILE_BYTES => Some(bytes),
        Ok(_) => report.fail(
            named_at,
            format!("{} is larger than {} MB", path.display(), MAX_FILE_BYTES >> 20),
            "check that this is the right file",
        ),
        Err(error) => report.fail(
            named_at,
            format!("cannot read {}: {error}", path.display()),
            "check the path and the file's permissions",
        ),
    }
}
