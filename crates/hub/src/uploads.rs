//! Files that a device attaches. Each is stored, so that an agent that takes no such content can be given its path.

use std::path::PathBuf;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use segue_model::media::{self, MAX_FILE_BYTES};
use segue_model::{Error, Header, Prompt, Result, Upload};
use sha2::{Digest, Sha256};

use crate::Hub;

const MAX_NAME_BYTES: usize = 200;
const FOLDER_NAME_BYTES: usize = 16;

impl Hub {
    fn uploads_of(&self, command: &str) -> PathBuf {
        self.home.uploads_dir().join(&crate::bundles::hex(Sha256::new_with_prefix(command))[..FOLDER_NAME_BYTES])
    }

    /// For a command that was refused.
    pub fn drop_uploads(&self, command: &str) {
        let _ = std::fs::remove_dir_all(self.uploads_of(command));
    }

    /// The folders of what was sent to a thread itself, and not to one that it came from.
    pub(crate) fn uploads_in(&self, thread: &str) -> Result<Vec<PathBuf>> {
        let (all, mut folders) = (self.home.uploads_dir(), vec![]);
        let start = media::file_uri(&all) + "/";
        let may_attach = |header: &Header| matches!(header.kind, "prompt" | "steered" | "inherited" | "job_planned");
        if all.exists() {
            self.store.each_line(thread, 0..=self.cursor(), |header, line| {
                folders.retain(|_| header.kind != "inherited");
                let line = if may_attach(&header) { String::from_utf8_lossy(line) } else { Default::default() };
                let names = line
                    .split(&format!(r#"uri":"{start}"#))
                    .skip(1)
                    .map(|rest| rest.get(..FOLDER_NAME_BYTES))
                    .collect::<Vec<_>>();
                let is_own = |name: &&str| name.bytes().all(|byte| byte.is_ascii_hexdigit());
                folders.extend(names.into_iter().flatten().filter(is_own).map(|name| all.join(name)));
                Ok(())
            })?;
        }
        Ok(folders)
    }

    pub fn take_uploads(&self, command: &str, prompt: &mut Prompt) -> Result<()> {
        for (number, Upload { name, data }) in std::mem::take(&mut prompt.uploads).into_iter().enumerate() {
            let refused = |why: &str| Error::usage(format!("cannot attach {}: {why}", segue_model::title_of(&name)));
            let bytes = STANDARD.decode(data).map_err(|_| refused("it is not base64"))?;
            if bytes.len() > MAX_FILE_BYTES {
                return Err(refused(&format!("it is over the limit of {} MiB", MAX_FILE_BYTES >> 20)));
            }
            let plain = segue_model::tail(&name, MAX_NAME_BYTES).replace(|c: char| c == '/' || c.is_control(), "_");
            let dir = self.uploads_of(command).join(number.to_string());
            let file = dir.join(if plain.trim_matches('.').is_empty() { "file" } else { &plain });
            let written = std::fs::create_dir_all(&dir).and_then(|()| std::fs::write(&file, &bytes));
            written.map_err(|error| Error::file("write", &file, error))?;
            prompt.content.push(media::file_block(&file, &bytes));
        }
        Ok(())
    }
}
