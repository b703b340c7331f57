//! Finds users' files and reads them as text.

use std::io::Read;
use std::path::{Path, PathBuf};

use encoding_rs::{Encoding, UTF_8};
use tenon_ec2::Catalog;

use crate::InputError;

pub(super) const MAX_BYTES: usize = 256 << 20;

pub struct Source {
    /// What to call it in messages.
    pub name: String,
    pub text: String,
}

fn unreadable(path: &Path, cause: impl ToString) -> InputError {
    InputError { file: path.display().to_string(), line: None, cause: cause.to_string() }
}

/// `-` is standard input. A directory gives its YAML and JSON files, at any depth, in name order.
pub fn read_sources(paths: &[PathBuf]) -> Result<Vec<Source>, InputError> {
    let mut files = Vec::new();
    for path in paths {
        let before = files.len();
        collect(path, &mut files).map_err(|error| unreadable(path, error))?;
        if files.len() == before {
            return Err(unreadable(path, "this directory has no .yaml, .yml or .json file"));
        }
    }
    files.iter().map(|path| read_source(path)).collect()
}

pub fn read_catalog(path: &Path) -> Result<Catalog, InputError> {
    let source = read_source(path)?;
    Catalog::parse(&source.text).map_err(|error| InputError {
        file: source.name,
        line: Some(error.line),
        cause: error.cause,
    })
}

fn collect(path: &Path, files: &mut Vec<PathBuf>) -> std::io::Result<()> {
    if !path.is_dir() {
        files.push(path.to_owned());
        return Ok(());
    }
    let mut entries = path.read_dir()?.collect::<Result<Vec<_>, _>>()?;
    entries.sort_by_key(std::fs::DirEntry::file_name);
    for entry in entries.iter().filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")) {
        let is_manifest = entry
            .path()
            .extension()
            .is_some_and(|ending| ["yaml", "yml", "json"].iter().any(|known| ending.eq_ignore_ascii_case(known)));
        // A link to a directory is not followed, since it may lead back up.
        if entry.file_type()?.is_dir() || (is_manifest && entry.path().is_file()) {
            collect(&entry.path(), files)?;
        }
    }
    Ok(())
}

pub fn read_source(path: &Path) -> Result<Source, InputError> {
    let from_stdin = path == Path::new("-");
    let shown = if from_stdin { Path::new("<stdin>") } else { path };
    let reader: Box<dyn Read> = match from_stdin {
        true => Box::new(std::io::stdin()),
        false => Box::new(std::fs::File::open(path).map_err(|error| unreadable(shown, error))?),
    };
    let mut bytes = Vec::new();
    reader.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(|error| unreadable(shown, error))?;
    if bytes.len() > MAX_BYTES {
        return Err(unreadable(shown, format!("is larger than the limit of {} MiB", MAX_BYTES >> 20)));
    }
    // Stray bytes are harmless in a comment or a title, and are refused by name anywhere that matters.
    let encoding = Encoding::for_bom(&bytes).map_or(UTF_8, |(encoding, _)| encoding);
    let text = encoding.decode_with_bom_removal(&bytes).0.into_owned();
    if text.contains('\0') {
        return Err(unreadable(shown, "is not text: save it as UTF-8, or as UTF-16 with a byte-order mark"));
    }
    Ok(Source { name: shown.display().to_string(), text })
}
