//! Writes out the images, sounds and files that an agent sent.

use std::io::Write;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use segue_client::Client;
use segue_model::media::{Data, Media};
use segue_model::{Error, EventQuery, Record, Result};

use crate::{stdio, view};

const NAME_BYTES: usize = 100;

pub async fn save(client: Client, thread: String, after: u64, dir: &Path, json: bool) -> Result<()> {
    let (mut events, mut saved) = (client.events(EventQuery::of(thread, after, false)), vec![]);
    while let Some(lines) = events.next().await? {
        for record in lines.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice::<Record>(line).ok())
        {
            for media in Media::in_event(&record.event) {
                match bytes(&media) {
                    Some(bytes) => saved.push(write(dir, &name(&media, &bytes), &bytes)?),
                    None => view::tell(&format!(
                        "An attachment in event {} is not valid base64, and was left out.",
                        record.seq
                    )),
                }
            }
        }
    }
    saved.dedup();
    if saved.is_empty() {
        view::tell("The agent sent no images, sounds or files.");
    }
    if json {
        stdio::json(&saved)
    } else {
        saved.iter().try_for_each(|path| stdio::out(format!("{}\n", path.display())))
    }
}

fn bytes(media: &Media) -> Option<Vec<u8>> {
    match media.data {
        Data::Text(text) => Some(text.into()),
        Data::Base64(text) => STANDARD_PAD_INDIFFERENT.decode(text.split_whitespace().collect::<String>()).ok(),
    }
}

/// The agent chose the name, so it is reduced to one that is neither hidden, nor a path, nor an option.
fn name(media: &Media, bytes: &[u8]) -> String {
    let ending = infer::get(bytes)
        .map(|kind| kind.extension())
        .or(media.mime_type.and_then(|mime| mime.split(['/', '+']).nth(1)));
    let given = media.name.map(|name| percent_encoding::percent_decode_str(name).decode_utf8_lossy().into_owned());
    let name = given.unwrap_or_else(|| format!("attachment.{}", ending.unwrap_or("bin")));
    let plain: String = name.chars().map(|c| if c.is_alphanumeric() || "._-".contains(c) { c } else { '_' }).collect();
    Some(segue_model::tail(&plain, NAME_BYTES).trim_start_matches(['.', '-']))
        .filter(|name| !name.is_empty())
        .unwrap_or("attachment")
        .into()
}

/// Never replaces a file. One that has the same content already is the one meant.
fn write(dir: &Path, name: &str, bytes: &[u8]) -> Result<PathBuf> {
    std::fs::create_dir_all(dir).map_err(|error| Error::file("create", dir, error))?;
    let mut number = 1;
    loop {
        let path = dir.join(if number == 1 { name.into() } else { format!("{number}-{name}") });
        match std::fs::File::create_new(&path).and_then(|mut file| file.write_all(bytes)) {
            Ok(()) => return Ok(path),
            Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => {
                return Err(Error::file("write", &path, error));
            }
            Err(_)
                if path.metadata().is_ok_and(|old| old.is_file() && old.len() == bytes.len() as u64)
                    && std::fs::read(&path).is_ok_and(|old| old == bytes) =>
            {
                return Ok(path);
            }
            Err(_) => number += 1,
        }
    }
}
