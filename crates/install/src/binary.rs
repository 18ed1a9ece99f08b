//! An agent that comes as one download.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::address::Address;
use crate::host::{Host, make_runnable};
use crate::{Progress, archive, cannot, names};

#[derive(Debug, Clone)]
pub struct Binary {
    pub address: Address,
    sha256: Option<String>,
    program: PathBuf,
}

impl Binary {
    pub fn new(url: &str, sha256: Option<&str>, cmd: &str) -> Result<Self, String> {
        if sha256.is_some_and(|sum| sum.len() != 64 || !sum.bytes().all(|digit| digit.is_ascii_hexdigit())) {
            return Err("`sha256` is not 64 hexadecimal digits".to_owned());
        }
        let path = Path::new(cmd);
        if !names::stays_inside(path) || path.file_name().is_none() {
            return Err(format!("{cmd:?} is not a file inside the download"));
        }
        let program = path.strip_prefix(".").unwrap_or(path).to_owned();
        Ok(Self { address: Address::parse(url)?, sha256: sha256.map(str::to_ascii_lowercase), program })
    }

    pub fn install(&self, host: &Host, dir: &Path, progress: &mut dyn FnMut(Progress)) -> Result<PathBuf, String> {
        let address = &self.address;
        if self.sha256.is_none() {
            progress(Progress::Warning(format!("the registry gives no checksum for {address}, so it is not verified")));
        }
        progress(Progress::Step(format!("downloading {address}")));
        let mut file = tempfile::tempfile_in(dir).map_err(cannot("write in", dir))?;
        host.download.download(address, &mut file, progress)?;
        if let Some(expected) = &self.sha256 {
            let found = sha256(&file).map_err(cannot("read the download in", dir))?;
            if found != *expected {
                return Err(format!("{address} is refused: its SHA-256 is {found}, but the registry says {expected}"));
            }
        }
        progress(Progress::Step("unpacking".to_owned()));
        let program = dir.join(&self.program);
        archive::unpack(file, dir, &program, host.max_unpacked_bytes)
            .map_err(|cause| format!("cannot unpack {address}: {cause}"))?;
        make_runnable(&program, dir)?;
        Ok(program)
    }
}

fn sha256(mut file: &File) -> io::Result<String> {
    file.rewind()?;
    let (mut reader, mut hash) = (BufReader::with_capacity(64 << 10, file), Sha256::new());
    while !reader.fill_buf()?.is_empty() {
        hash.update(reader.buffer());
        reader.consume(reader.buffer().len());
    }
    Ok(hash.finalize().iter().map(|byte| format!("{byte:02x}")).collect())
}
