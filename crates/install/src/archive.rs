//! Unpacks a download so that nothing lands outside its directory, or points there.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::Path;

use crate::host::add_mode;
use crate::names;

/// How scripts, ELF files, and thin and universal Mach-O files begin.
const EXECUTABLES: [&[u8]; 4] = [b"#!", b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"];

/// `dir` is canonical. A bare executable becomes `program`. The content tells the format, since a URL need not.
pub fn unpack(mut file: File, dir: &Path, program: &Path, max_bytes: u64) -> io::Result<()> {
    file.rewind()?;
    let mut file = BufReader::new(file);
    match file.fill_buf()? {
        [b'P', b'K', ..] => unzip(file, dir, max_bytes)?,
        [0x1f, 0x8b, ..] => untar(flate2::bufread::MultiGzDecoder::new(file), dir, max_bytes)?,
        [b'B', b'Z', b'h', ..] => untar(bzip2::bufread::MultiBzDecoder::new(file), dir, max_bytes)?,
        start if EXECUTABLES.iter().any(|magic| start.starts_with(magic)) => {
            fs::create_dir_all(program.parent().unwrap_or(dir))?;
            io::copy(&mut file, &mut File::create(program)?)?;
        }
        _ => return Err(io::Error::other("it is not a zip, a tar.gz, a tar.bz2 or an executable")),
    }
    inspect(dir)
}

fn unzip(file: BufReader<File>, dir: &Path, max_bytes: u64) -> io::Result<()> {
    let mut archive = zip::ZipArchive::new(file)?;
    // The library's own limit turns down every zip that was written as a stream.
    let mut room = max_bytes;
    for index in 0..archive.len() {
        let entry = archive.by_index_raw(index)?;
        check_name(Path::new(&*entry.name()?))?;
        room = room.checked_sub(entry.size()).ok_or_else(|| too_large(max_bytes))?;
    }
    Ok(archive.extract(dir)?)
}

fn untar(stream: impl Read, dir: &Path, max_bytes: u64) -> io::Result<()> {
    let mut archive = tar::Archive::new(stream.take(max_bytes));
    let unpacked = archive.entries()?.try_for_each(|entry| {
        let mut entry = entry?;
        let name = entry.path()?.into_owned();
        check_name(&name)?;
        // This refuses to write through a link that leaves `dir`, and to make a hard link to anything outside it.
        entry.unpack_in(dir).map_err(with_root_cause)?;
        // A directory comes before its content, and may be marked read-only.
        if entry.header().entry_type().is_dir() { add_mode(&dir.join(name), 0o700) } else { Ok(()) }
    });
    if archive.into_inner().limit() == 0 { Err(too_large(max_bytes)) } else { unpacked }
}

/// Checks links once all are in place, since a later one can change where an earlier one leads. Also tames modes, so
/// that the files can be removed again.
fn inspect(root: &Path) -> io::Result<()> {
    let mut pending = vec![root.to_owned()];
    while let Some(path) = pending.pop() {
        let kind = path.symlink_metadata()?.file_type();
        if kind.is_dir() {
            add_mode(&path, 0o700)?;
            for entry in fs::read_dir(&path)? {
                pending.push(entry?.path());
            }
        } else if !kind.is_symlink() {
            add_mode(&path, 0o400)?;
        } else if let Ok(target) = path.canonicalize() {
            if !target.starts_with(root) {
                return Err(leads_out(path.strip_prefix(root).unwrap_or(&path)));
            }
        } else {
            // It is of no use now, and there is no telling where it would lead later.
            fs::remove_file(path)?;
        }
    }
    Ok(())
}

fn check_name(name: &Path) -> io::Result<()> {
    if names::stays_inside(name) { Ok(()) } else { Err(leads_out(name)) }
}

fn leads_out(name: &Path) -> io::Error {
    io::Error::other(format!("its entry {name:?} leads out of the directory"))
}

fn too_large(max_bytes: u64) -> io::Error {
    io::Error::other(format!("its content is over the limit of {} MiB", max_bytes >> 20))
}

/// The tar library says only which file failed, and keeps the reason, such as a full disk, further down.
fn with_root_cause(error: io::Error) -> io::Error {
    let root = std::iter::successors(std::error::Error::source(&error), |cause| cause.source()).last();
    root.map(|root| io::Error::other(format!("{error}: {root}"))).unwrap_or(error)
}
