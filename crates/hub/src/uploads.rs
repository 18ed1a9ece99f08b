//! Files that a device attaches. Each is stored, so that an agent that takes no such content can be given its path.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use segue_model::media::{self, MAX_FILE_BYTES};
use segue_model::{Error, Prompt, Result, Upload};
use sha2::{Digest, Sha256};

use crate::Hub;

const MAX_NAME_BYTES: usize = 200;

impl Hub {
    pub fn take_uploads(&self, prompt: &mut Prompt) -> Result<()> {
        for Upload { name, data } in std::mem::take(&mut prompt.uploads) {
            let refused = |why: &str| Error::usage(format!("cannot attach {}: {why}", segue_model::title_of(&name)));
            let bytes = STANDARD.decode(data).map_err(|_| refused("it is not base64"))?;
            if bytes.len() > MAX_FILE_BYTES {
                return Err(refused(&format!("it is over the limit of {} MiB", MAX_FILE_BYTES >> 20)));
            }
            let plain = segue_model::tail(&name, MAX_NAME_BYTES).replace(|c: char| c == '/' || c.is_control(), "_");
            let dir = self.home.uploads_dir().join(&crate::bundles::hex(Sha256::new_with_prefix(&bytes))[..16]);
            let file = dir.join(if plain.trim_matches('.').is_empty() { "file" } else { &plain });
            let written = std::fs::create_dir_all(&dir).and_then(|()| std::fs::write(&file, &bytes));
            written.map_err(|error| Error::file("write", &file, error))?;
            prompt.content.push(media::file_block(&file, &bytes));
        }
        Ok(())
    }
}
